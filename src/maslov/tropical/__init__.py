"""The public home of `maslov.tropical.chains`. The tropical view itself is in `maslov.theory.tropical`."""
