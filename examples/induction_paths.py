"""On a repeated random sequence, does the best path come from the token after the earlier occurrence?

python examples/induction_paths.py gpt2
"""

import sys
from collections import Counter

import numpy as np

import maslov

LENGTH = 20


def measure(model, sequences=50, seed=0):
    """How many sequences the model continues, and in how many each best path visits the token to be copied."""
    rng, counts = np.random.default_rng(seed), Counter()
    for _ in range(sequences):
        tokens = rng.choice(np.arange(1000, 20000), LENGTH, replace=False).tolist()
        repeated = int(rng.integers(5, LENGTH - 1))  # so `tokens[repeated]`, at that position, comes next
        found = maslov.paths(model, tokens + tokens[:repeated], top=1, progress=False)
        counts["predicted"] += found.token_id == tokens[repeated]
        for name, paths in (("max-plus", found.max_plus), ("beam", found.beam), ("pointers", [found.pointer_chain])):
            counts[name] += any(repeated in path.positions for path in paths)
    return counts


if __name__ == "__main__":
    for name, count in measure(maslov.load(*sys.argv[1:2])).items():
        print(f"{name}: {count} of 50")
