"""Defaults that the command line shows in its help, so this module imports nothing."""

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHUNK = 256
STARTER_TOKENS = 16384
