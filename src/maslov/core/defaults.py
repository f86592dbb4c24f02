"""Defaults that the command line shows in its help. This module imports nothing, so that the help starts fast."""

# Every command
SCHEMA = 1  # the version of every JSON document
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # the model when none is named
ENGINES = ("auto", "native", "transformers")
WEIGHTS = ("auto", "float32", "stored")  # the ways to hold a model's weights
CONVENTIONS = ("centred", "paper")  # the ways to attribute a logit to its sources; the first is the default

# Stores and surveys
TEXT_FORMS = ("text", "json", "jsonl", "csv", "tsv", "unquoted-tsv")  # that a file of text can be read as
RULE_SETS = ("paper", "longest")  # the paper's rules, or those after a rule for matches of any length
STARTER_TOKENS = 16384  # tokens of the model's own text in the store that is made when none is named
CHUNK = 256  # tokens in each chunk of a survey
SAMPLED_CHUNK = 128  # the same for a sample; shorter, so that a small one has enough passages for its intervals
SURVEY_PASSAGES = 32  # a survey's sample is spread over about this many passages, or more
STUDY_PASSAGES = 16  # the same for the other jobs, which run the model on each passage many times

# Audits
MIN_RECITATION = 32  # tokens
MIN_SPAN = 8  # tokens
MIN_K = 20.0  # the percentage of a document's tokens that Min-K% takes
RECITE_CHUNK = 2048  # the most tokens that the model reads at once
RECITE_SHARD = 8192  # tokens in each file, roughly

# Quantisation
PLANNING_SAMPLE = 2048  # decisions from which a precision plan is made
COSTING_SAMPLE = 4096  # decisions on which a plan's cost is measured
RANDOM_PLANS = 10  # random plans that a plan is compared with
CALIBRATION_SAMPLE = 16384  # decisions from which a GGUF file is made

# The live explorer
PORT = 8735  # the same each time, so that a bookmark goes on working

# Datalog
MOST_FACTS = 2_000_000  # facts that a program may derive
MOST_ROUNDS = 200_000  # rounds that a recursion may take
EXPORTED_TOKENS = 24  # candidate tokens in an exported program

# Certificates
CERTIFY_SECONDS = 30.0  # the time limit for certifying one decision
SURVEY_CERTIFY_SECONDS = 2.0  # the same for each decision of a survey

# Attention
BETAS = (1.0, 2.0, 4.0, 8.0, float("inf"))  # factors that sharpen the scores; infinity is hard attention
ATTENTION_SAMPLE = 2048  # decisions sampled from a corpus
KEPT_AGREEMENT = 0.95  # the share of predictions that a set of hardened heads must leave unchanged
RANDOM_SETS = 10  # random sets of heads that this set is compared with

# Paths
PATHS = 5  # paths that each search gives
BEAM = 32  # the width of the beam search
RANDOM_PATHS = 99  # random paths that a path is ranked among

# Geometry
GEOMETRY_SAMPLE = 8192  # decisions sampled from a corpus
PER_ROUTE = 64  # decisions of each route that are compared
GRAPH_TOKENS = 128  # tokens in a decision's graph
TAU = 0.3  # the cosine past which two tokens are joined in that graph
POLYTOPE_SECONDS = 20.0  # the time limit for finding the tokens that can never win

# Patching
CONFIRMED = 24  # the largest estimates that are confirmed by reruns
FAITHFULNESS = 0.9  # how much of a behaviour a subgraph must keep
