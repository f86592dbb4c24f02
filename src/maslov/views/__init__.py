"""Results for people to read. Views compute no measure."""
