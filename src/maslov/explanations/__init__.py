"""One prompt, decision by decision: its routes and its anatomy together."""
