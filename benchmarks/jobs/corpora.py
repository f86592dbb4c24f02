"""Corpora that the suites make for themselves. Nothing here is timed."""

import math
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import maslov

DOCUMENT = 200_000  # tokens in each file of a stitched corpus
STRETCH = 8  # tokens, on average
SWAPPED = 0.1  # the share of its tokens


def source_code(out: str) -> None:
    """The distinct Python files of the installed packages."""
    paths = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    texts = dict.fromkeys(path.read_text(encoding="utf-8", errors="ignore") for path in paths)
    Path(out).mkdir()
    for number, text in enumerate(texts):
        Path(out, f"{number:06}.txt").write_text(text, encoding="utf-8")


def stitched(store: str, tokens: int, out: str) -> None:
    """Short stretches of a store's corpus, with some tokens swapped. They are saved as ids, so need no tokenising."""
    source = maslov.Store.load(store).corpus.tokens.astype(np.uint16)
    rng = np.random.default_rng(0)
    Path(out).mkdir()
    for number in range(math.ceil(tokens / DOCUMENT)):
        jumps = rng.integers(len(source), size=DOCUMENT) * (rng.random(DOCUMENT) < 1 / STRETCH)
        ids = source[np.cumsum(jumps + 1) % len(source)]
        is_swapped = rng.random(DOCUMENT) < SWAPPED
        np.save(Path(out, f"{number:05}.npy"), np.where(is_swapped, rng.choice(source, DOCUMENT), ids))


def every_form(model: str, files: str, copies: int, out: str) -> None:
    """The paragraphs of some text files, so many times over, in each form that maslov reads."""
    text = "\n\n".join(path.read_text(encoding="utf-8") for path in sorted(Path(files).iterdir()))
    paragraphs = text.split("\n\n")
    ids = [encoding.ids for encoding in maslov.load_tokenizer(model).engine.encode_batch_fast(paragraphs)]
    rows = pd.DataFrame({"id": range(len(paragraphs) * copies), "text": paragraphs * copies})
    id_rows = pd.DataFrame({"input_ids": ids * copies})
    chats = pd.DataFrame({"messages": [[{"role": "user", "content": paragraph}] for paragraph in rows["text"]]})

    folder = Path(out)
    folder.mkdir()
    (folder / "text.txt").write_text(text * copies, encoding="utf-8")
    rows.to_csv(folder / "rows.csv", index=False)
    rows.to_json(folder / "rows.json", orient="records")
    for suffix in ("", ".gz", ".bz2"):
        rows.to_json(folder / f"rows.jsonl{suffix}", orient="records", lines=True)
    rows.to_json(folder / "rows.jsonl.xz", orient="records", lines=True, compression={"method": "xz", "preset": 1})
    with pa.output_stream(folder / "rows.jsonl.zst") as stream:
        stream.write((folder / "rows.jsonl").read_bytes())
    rows.to_parquet(folder / "rows.parquet", row_group_size=10_000)
    rows.to_feather(folder / "rows.arrow", chunksize=1000)
    chats.to_json(folder / "messages.jsonl", orient="records", lines=True)
    id_rows.to_json(folder / "ids.jsonl", orient="records", lines=True)
    id_rows.to_parquet(folder / "ids.parquet", row_group_size=10_000)
    np.save(folder / "ids.npy", np.concatenate(ids * copies).astype(np.uint16))
