"""Measure `patch` beside transformers and TransformerLens, on indirect-object pairs in gpt2.

    python benchmarks/patching.py

Run it on a quiet machine, with maslov's `test` extra installed. TransformerLens gets a virtual environment of its own,
made on first use unless --peer-python names one.
"""

import argparse
import json
import runpy
import tempfile
from pathlib import Path

from harness import HERE, Ratios, job, measure, peer_python

MODEL = "gpt2"
TOKENS = 14  # of every prompt, so that the peers need no padding


def write_pairs(path, count):
    import maslov

    encode = maslov.load_tokenizer(MODEL).encode
    pairs = runpy.run_path(HERE.parent / "examples/make_pairs.py")["pairs_of"]("indirect-object", 4 * count)
    of_one_length = [pair for pair in pairs if len(encode(pair["clean"])) == TOKENS][:count]
    path.write_text("".join(json.dumps(pair) + "\n" for pair in of_one_length), encoding="utf-8")
    return path


def estimates(ratios, pairs):
    forward = job("forward_on_pairs", model=MODEL, pairs=pairs).seconds
    heads = job("patch", model=MODEL, pairs=pairs, confirm=0).seconds
    neurons = job("patch", model=MODEL, pairs=pairs, confirm=0, level="neuron").seconds
    edges = job("patch", model=MODEL, pairs=pairs, confirm=0, edges=True).seconds
    for name, seconds, most in (
        ("every head", heads, 8),
        ("every neuron", neurons, 8),
        ("every head, and then every neuron", heads + neurons, 8),
        ("every head and edge", edges, 15),
    ):
        basis = f"{seconds:.3g} s against {forward:.3g} s"
        ratios.add(f"estimating {name}, in forward passes", seconds / forward, f"at most {most}", basis)


def beside_transformer_lens(ratios, pairs, python):
    theirs = measure(python, HERE / "transformer_lens_patching.py", MODEL, pairs).result
    for name, by_position, least in (("every_head", False, 5), ("by_position", True, 30)):
        ours = job("patch", model=MODEL, pairs=pairs, by_position=by_position).seconds
        basis = f"{ours:.3g} s against {theirs[name]:.3g} s"
        what = f"speed over TransformerLens, {name.replace('_', ' ')}"
        ratios.add(what, theirs[name] / ours, f"at least {least}", basis)


def memory(ratios, few, many):
    small, large = (job("patch", model=MODEL, pairs=pairs, confirm=1).peak for pairs in (few, many))
    basis = f"{large / 1e9:.2f} GB against {small / 1e9:.2f} GB"
    ratios.add("peak memory on four times the pairs", large / small, "at most 1.1", basis)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-python", type=Path, help="a Python that has TransformerLens 4.5")
    arguments = parser.parse_args()
    python = arguments.peer_python or peer_python()

    ratios = Ratios()
    with tempfile.TemporaryDirectory() as scratch:
        few = write_pairs(Path(scratch) / "few.jsonl", arguments.pairs)
        many = write_pairs(Path(scratch) / "many.jsonl", 4 * arguments.pairs)
        for _ in range(arguments.rounds):
            estimates(ratios, few)
            beside_transformer_lens(ratios, few, python)
        memory(ratios, few, many)
    ratios.show()


if __name__ == "__main__":
    main()
