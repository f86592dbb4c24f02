"""Does reasoning follow a best path? On chains of assignments, by their length and by whether they are written out.

python examples/chain_of_thought.py EleutherAI/pythia-410m
"""

import sys

from scipy.stats import ttest_1samp

import maslov
from maslov.tropical.chains import follow_chains


def measure(model, hops, written_out, chains=24):
    found = follow_chains(model, hops, written_out, chains)
    if not found.above_chance:
        verdict = "untested: the model is at chance"
    elif ttest_1samp(found.best - found.random, 0, alternative="greater").pvalue < 0.05:
        verdict = "above random"
    else:
        verdict = "like random"
    means = {"accuracy": found.correct.mean(), "best": found.best.mean(), "random": found.random.mean()}
    return means | {"verdict": verdict}


if __name__ == "__main__":
    model = maslov.load(*sys.argv[1:2])
    print("hops  written out  right of two  links on the best path  on random paths")
    for hops in (1, 2, 3, 4):
        for written_out in (False, True):
            row = measure(model, hops, written_out)
            shares = f"{row['accuracy']:12.0%}  {row['best']:22.0%}  {row['random']:15.0%}"
            print(f"{hops:4}  {'yes' if written_out else 'no':11}  {shares}  {row['verdict']}", flush=True)
