"""Measure what a store's index costs to build and to search.

    python benchmarks/matches.py --train novels/ --holdout book.txt

Run it on a quiet machine with 30 GB of free disk. The corpus is made up, so that it can have any size: it is stitched
from short stretches of `--train`, with one token in ten swapped, and saved as ids. So no time goes to tokenising.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import maslov
from harness import Ratios, measure
from maslov.retrieval import routes
from maslov.retrieval.matches import Matches
from maslov.surveys import shards
from maslov.text.contexts import Contexts

MODEL = "EleutherAI/pythia-70m"  # the fastest model, beside which the columns cost the most
DOCUMENT = 200_000  # tokens
STRETCH = 8  # tokens, on average
SWAPPED = 0.1
RUNNING_TEXT = 8192  # tokens


def timed(work):
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def write_corpus(train, folder, tokens):
    source = maslov.Store.build(maslov.load_tokenizer(MODEL), train, progress=False).corpus.tokens.astype(np.uint16)
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(-(-tokens // DOCUMENT)):
        jumps = rng.integers(len(source), size=DOCUMENT) * (rng.random(DOCUMENT) < 1 / STRETCH)
        ids = source[np.cumsum(jumps + 1) % len(source)]
        np.save(
            folder / f"{number:05}.npy", np.where(rng.random(DOCUMENT) < SWAPPED, rng.choice(source, DOCUMENT), ids)
        )


def build(corpus, out, tokens):
    """It runs in a process of its own, whose peak memory is measured."""
    tokenizer = maslov.load_tokenizer(MODEL)
    store, seconds = timed(lambda: maslov.Store.build(tokenizer, corpus, out=out, tokens=int(tokens), progress=False))
    print(json.dumps({"seconds": seconds, "bytes_a_token": store.info().index.bytes / store.info().tokens}))


def building(ratios, scratch, tokens):
    shutil.rmtree(scratch / "large", ignore_errors=True)
    small, large = (
        measure(sys.executable, __file__, "build", scratch / "corpus", scratch / name, size)
        for name, size in (("small", tokens // 10), ("large", tokens))
    )
    basis = f"{large.seconds:.1f} against {small.seconds:.1f} s"
    ratios.add(f"building {tokens:,} tokens, over a tenth of them", large.seconds / small.seconds, "at most 12", basis)
    ratios.add("that build's peak memory, in GB", large.peak / 1e9, "at most 4")
    ratios.add("the index's bytes a token", large.result["bytes_a_token"], "at most 7")


def against_infini_gram(ratios, store, ids):
    from infini_gram.engine import InfiniGramEngine

    engine = InfiniGramEngine(str(Path(store.name) / "index"), eos_token_id=0)
    ids_list = ids.tolist()

    def theirs():
        return [engine.infgram_prob(ids_list[max(0, stop - 256) : stop], ids_list[stop]) for stop in range(1, len(ids))]

    def ours():
        return Matches(store.index, Contexts.of([ids[:-1]], [0])).columns(ids[1:])

    theirs(), ours()  # both then find the pages that they read in memory
    (_, their_seconds), (_, our_seconds) = timed(theirs), timed(ours)
    basis = f"{1e6 * our_seconds / len(ids):.0f} against {1e6 * their_seconds / len(ids):.0f} µs a token"
    what = f"{store.info().tokens:,} tokens: speed of all match columns, over infini-gram's infgram_prob"
    ratios.add(what, their_seconds / our_seconds, "at least 3", basis)


def in_a_survey(ratios, model, store, holdout, decisions):
    def only_routes(contexts, proposals, tokens):
        return proposals.route(tokens)

    def seconds_with(columns):
        shards.retrieval_columns = columns
        with tempfile.TemporaryDirectory() as out:
            return timed(lambda: maslov.survey(model, holdout, store=store, limit=decisions, out=out, progress=False))[
                1
            ]

    without, with_matches = seconds_with(only_routes), seconds_with(routes.retrieval_columns)
    what = f"{store.info().tokens:,} tokens: a survey with the match columns, over one without"
    ratios.add(what, with_matches / without, "at most 1.1", f"{with_matches:.1f} against {without:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", type=Path, required=True, help="a folder of text files, 1M tokens or more")
    parser.add_argument("--holdout", type=Path, required=True, help="a text file that is not among them")
    parser.add_argument("--tokens", type=int, default=200_000_000, help="in the large store")
    parser.add_argument("--decisions", type=int, default=16_384, help="in each survey")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build-rounds", type=int, default=1)
    arguments = parser.parse_args()

    ratios = Ratios()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_corpus(arguments.train, scratch / "corpus", arguments.tokens)
        for _ in range(arguments.build_rounds):
            building(ratios, scratch, arguments.tokens)

        model = maslov.load(MODEL)  # only now, since a new process's peak memory starts from this one's
        ids = np.array(model.tokenizer.encode(arguments.holdout.read_text(encoding="utf-8"))[:RUNNING_TEXT])
        real = maslov.Store.build(model, arguments.train, out=scratch / "real", progress=False)
        maslov.survey(model, arguments.holdout, store=real, limit=512, out=scratch / "warm", progress=False)
        for _ in range(arguments.rounds):
            for store in (real, maslov.Store.load(scratch / "large")):
                against_infini_gram(ratios, store, ids)
                in_a_survey(ratios, model, store, arguments.holdout, arguments.decisions)
    ratios.show()


if __name__ == "__main__":
    if sys.argv[1:2] == ["build"]:
        build(*sys.argv[2:])
    else:
        main()
