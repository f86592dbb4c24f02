"""Building a store, and only tokenising its text.

`build` also runs on an earlier maslov, so this module uses only public names.
"""

from pathlib import Path

import maslov
from jobs.timing import Answer, timed


def build(model: str, files: str, out: str, tokens: int | None = None) -> Answer:
    tokenizer = maslov.load_tokenizer(model)
    tokenizer.encode("loaded")
    store, seconds = timed(maslov.Store.build, tokenizer, files, out=out, tokens=tokens, progress=False)
    return {"n": store.info().tokens, "seconds": seconds}


def tokenise(model: str, files: str) -> Answer:
    """The fastest way of the `tokenizers` library: whole files, side by side, without offsets."""
    engine = maslov.load_tokenizer(model).engine
    texts = [path.read_text(encoding="utf-8") for path in sorted(Path(files).iterdir())]

    def encode() -> list[list[int]]:
        return [encoding.ids for encoding in engine.encode_batch_fast(texts, add_special_tokens=False)]

    ids, seconds = timed(encode)
    return {"n": sum(map(len, ids)), "seconds": seconds}


def index_size(store: str) -> Answer:
    info = maslov.Store.load(store).info()
    return {"bytes_a_token": info.index.bytes / info.tokens}
