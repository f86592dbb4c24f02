"""A Datalog engine for a part of Soufflé's language, with the semiring as a parameter. It knows no model."""
