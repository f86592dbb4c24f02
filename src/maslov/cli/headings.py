"""The headings of a command's help, in order. An option names one as its `rich_help_panel`, or else is under `OWN`."""

ARGUMENTS = "Arguments"
OWN = "Options"
PROMPT = "Other ways to give the prompt"
SAMPLING = "Which decisions to take"
READING = "How files are read"
MODEL = "The model"
ROUTES = "The rules that decide a token's route"
CLUSTER = "On a cluster"
OUTPUT = "The output"

IN_ORDER = (ARGUMENTS, OWN, PROMPT, SAMPLING, READING, MODEL, ROUTES, CLUSTER, OUTPUT)
