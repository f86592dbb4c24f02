"""Both papers' claims as data, the probes that measure them, and their verdicts."""
