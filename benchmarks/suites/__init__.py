"""Every suite, in the order in which they run: the survey, then the quick ones, then those that take minutes a round.

A suite is a function that measures one round, and yields its figures. It gives the sides of a ratio to
`bench.alternate`, and caches whatever needs making only once. The first line of its docstring is what `--list` shows.
"""

from harness.rounds import Suite
from suites import (
    heads,
    live_explorer,
    matches,
    other_models,
    pages,
    patching,
    programs,
    quantising,
    reading,
    scale,
    starting,
    stored_weights,
    stores,
    survey,
    survey_kinds,
    tropical,
)

_IN_ORDER = [
    Suite("survey", survey.survey, "Pythia-70M and 160M, SmolLM2-135M, TransformerLens, this clone's history"),
    Suite("first-explain", starting.first_explain, "SmolLM2-135M"),
    Suite("store-build", stores.store_build, "Pythia's tokenizer"),
    Suite("heads", heads.heads, "Pythia-70M and 160M, TransformerLens"),
    Suite("serve", live_explorer.serve, "Pythia-70M, Chromium"),
    Suite("pages", pages.pages, "Pythia-70M and 160M, Chromium"),
    Suite("windows", survey_kinds.windows, "Pythia-70M and 160M, TransformerLens"),
    Suite("programs", programs.programs, "Pythia-160M"),
    Suite("estimates", patching.estimates, "gpt2"),
    Suite("tropical", tropical.tropical, "Pythia-70M and 160M"),
    Suite("launch", starting.launch, "Pythia-70M and 160M, TransformerLens"),
    Suite("options", survey_kinds.options, "Pythia-70M and 160M"),
    Suite("patch", patching.patch, "gpt2, TransformerLens"),
    Suite("qwen", other_models.qwen, "Pythia's tokenizer, 8 GB of memory"),
    Suite("patch-memory", patching.patch_memory, "gpt2"),
    Suite("large-store", stores.large_store, "Pythia's tokenizer"),
    Suite("workers", scale.workers, "Pythia-70M, two cores"),
    Suite("scale", scale.scale, "Pythia-70M"),
    Suite("geometry", tropical.geometry, "Pythia-160M"),
    Suite("reading", reading.reading, "SmolLM2's tokenizer"),
    Suite("serve-memory", live_explorer.serve_memory, "Pythia-70M"),
    Suite("weights", stored_weights.weights, "Pythia-1B, 6 GB of memory"),
    Suite("experts", other_models.experts, "Granite 3.1 1B-A400M, 14 GB of memory"),
    Suite("matches", matches.matches, "Pythia-70M, Linux on x86-64 for infini-gram, 30 GB of disk"),
    Suite("llama-8b", stored_weights.llama_8b, "16 GB of disk, 20 GB of memory"),
    Suite("quantize", quantising.quantize, "SmolLM2-135M"),
    Suite("large-index", matches.large_index, "Pythia's tokenizer, 30 GB of disk"),
    Suite("reading-memory", reading.reading_memory, "SmolLM2's tokenizer"),
    Suite("quantize-large", quantising.quantize_large, "SmolLM2-1.7B, 7 GB of disk"),
]
SUITES = {suite.name: suite for suite in _IN_ORDER}
