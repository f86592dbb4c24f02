"""How well `patch` estimates: rerun every head and block, and correlate the effects with the estimates.

    python benchmarks/patching_accuracy.py pairs.jsonl --model gpt2

It prints one row of a table. Nothing is timed.
"""

import argparse

import numpy as np

import maslov

EVERY = 10**9


def correlation(sources):
    return np.corrcoef([source.estimate for source in sources], [source.effect for source in sources])[0, 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs")
    parser.add_argument("--model", default="gpt2")
    arguments = parser.parse_args()

    model = maslov.load(arguments.model)
    heads = maslov.patch(model, arguments.pairs, confirm=EVERY, progress=False)
    blocks = maslov.patch(model, arguments.pairs, level="block", confirm=EVERY, progress=False)
    mlps = [block for block in blocks.sources if block.source.endswith("mlp")]
    subgraph = maslov.patch(model, arguments.pairs, progress=False).subgraph  # as it is found from the estimates
    print("| Pairs | Over heads | Over MLPs | Heads in the subgraph | Faithfulness | Held out | Random |")
    print(
        f"| {heads.n} | {correlation(heads.sources):.3f} | {correlation(mlps):.3f} | {subgraph.size} "
        f"| {subgraph.faithfulness:.2f} | {subgraph.held_out:.2f} | {subgraph.control:.2f} |"
    )


if __name__ == "__main__":
    main()
