"""On a repeated random sequence, does the best path come from the token after the earlier occurrence?

python examples/induction_paths.py gpt2
"""

import sys
from collections import Counter

import numpy as np

import maslov

SEQUENCES = 50
LENGTH = 20  # tokens, before the sequence starts again
LEAST_REPEATED = 5  # tokens of the repeat that the model sees
ORDINARY_IDS = np.arange(1000, 20000)  # neither the commonest tokens nor rare ones


def measure(model, sequences=SEQUENCES, seed=0):
    """How many sequences the model continues, and in how many each best path visits the token to be copied."""
    rng = np.random.default_rng(seed)
    counts = Counter()
    for _ in range(sequences):
        tokens = rng.choice(ORDINARY_IDS, LENGTH, replace=False).tolist()
        # The repeat stops just before this position, so the token there should come next.
        to_copy = int(rng.integers(LEAST_REPEATED, LENGTH - 1))
        found = maslov.paths(model, tokens + tokens[:to_copy], top=1, progress=False)

        counts["predicted"] += found.token_id == tokens[to_copy]
        searches = {"max-plus": found.max_plus, "beam": found.beam, "pointers": [found.pointer_chain]}
        for name, paths in searches.items():
            counts[name] += any(to_copy in path.positions for path in paths)
    return counts


def main():
    model = maslov.load(sys.argv[1]) if len(sys.argv) > 1 else maslov.load()
    for name, count in measure(model).items():
        print(f"{name}: {count} of {SEQUENCES}")


if __name__ == "__main__":
    main()
