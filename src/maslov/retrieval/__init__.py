"""The retrieval tier: rules counted from text, and the routes that they give."""
