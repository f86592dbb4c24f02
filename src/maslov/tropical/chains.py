"""The public import path of `follow_chains`, which is written in `maslov.theory.tropical.chains`."""

from maslov.theory.tropical.chains import Chains, follow_chains

__all__ = ["Chains", "follow_chains"]
