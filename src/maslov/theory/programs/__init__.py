"""Decisions and stores as Datalog programs, and what those programs evaluate to."""
