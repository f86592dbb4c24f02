"""Defaults that the command line shows in its help, so this module imports nothing."""

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHUNK = 256
STARTER_TOKENS = 16384
SAMPLED_CHUNK = 128  # shorter than a survey's, so that a small sample has enough passages for its intervals
PLANNING_SAMPLE, COSTING_SAMPLE = 2048, 4096
RANDOM_PLANS = 10
