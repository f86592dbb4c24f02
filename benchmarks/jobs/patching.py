"""`patch`, and the pairs of prompts that it is measured on."""

import json
import runpy
from pathlib import Path
from typing import Any

import maslov
from jobs.timing import Answer, timed

MAKE_PAIRS = Path(__file__).resolve().parents[2] / "examples/make_pairs.py"


def write_pairs(model: str, count: int, tokens: int, out: str) -> None:
    """Indirect-object pairs whose prompts all have one length, so that the peers need no padding."""
    encode = maslov.load_tokenizer(model).encode
    pairs = runpy.run_path(str(MAKE_PAIRS))["pairs_of"]("indirect-object", 4 * count)
    of_one_length = [pair for pair in pairs if len(encode(pair["clean"])) == tokens][:count]
    Path(out).write_text("".join(json.dumps(pair) + "\n" for pair in of_one_length), encoding="utf-8")


def patch(model: str, pairs: str, **options: Any) -> Answer:
    patching, seconds = timed(maslov.patch, maslov.load(model), pairs, progress=False, **options)
    return {"n": patching.n, "seconds": seconds}
