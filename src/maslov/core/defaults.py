"""Defaults that the command line shows in its help, so this module imports nothing."""

SCHEMA = 1  # of every JSON document
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVENTIONS = ("centred", "paper")
CHUNK = 256
STARTER_TOKENS = 16384
SAMPLED_CHUNK = 128  # shorter than a survey's, so that a small sample has enough passages for its intervals
PLANNING_SAMPLE, COSTING_SAMPLE = 2048, 4096
RANDOM_PLANS = 10
MOST_FACTS, MOST_ROUNDS = 2_000_000, 200_000  # that a Datalog program may derive, and a recursion take
EXPORTED_TOKENS = 24
CERTIFY_SECONDS, SURVEY_CERTIFY_SECONDS = 30.0, 2.0
BETAS = (1.0, 2.0, 4.0, 8.0, float("inf"))
ATTENTION_SAMPLE, KEPT_AGREEMENT, RANDOM_SETS = 2048, 0.95, 10
PATHS, BEAM, RANDOM_PATHS = 5, 32, 99
GEOMETRY_SAMPLE, PER_ROUTE, GRAPH_TOKENS, TAU, POLYTOPE_SECONDS = 8192, 64, 128, 0.3, 20.0
