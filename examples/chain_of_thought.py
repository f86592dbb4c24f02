"""Does reasoning follow a best path? On chains of assignments, by their length and by whether they are written out.

python examples/chain_of_thought.py EleutherAI/pythia-410m
"""

import sys

from scipy.stats import ttest_1samp

import maslov
from maslov.tropical.chains import follow_chains

HOPS = (1, 2, 3, 4)
SIGNIFICANCE = 0.05


def verdict(found):
    """Whether the best paths visit more of their chains than random paths do."""
    if not found.above_chance:
        return "untested: the model is at chance"
    test = ttest_1samp(found.best - found.random, 0, alternative="greater")
    return "above random" if test.pvalue < SIGNIFICANCE else "like random"


def measure(model, hops, written_out, chains=24):
    """One row of the table."""
    found = follow_chains(model, hops, written_out, chains)
    return {
        "accuracy": found.correct.mean(),
        "best": found.best.mean(),
        "random": found.random.mean(),
        "verdict": verdict(found),
    }


def main():
    model = maslov.load(sys.argv[1]) if len(sys.argv) > 1 else maslov.load()
    print("hops  written out  right of two  links on the best path  on random paths")
    for hops in HOPS:
        for written_out in (False, True):
            row = measure(model, hops, written_out)
            written = "yes" if written_out else "no"
            shares = f"{row['accuracy']:12.0%}  {row['best']:22.0%}  {row['random']:15.0%}"
            print(f"{hops:4}  {written:11}  {shares}  {row['verdict']}", flush=True)


if __name__ == "__main__":
    main()
