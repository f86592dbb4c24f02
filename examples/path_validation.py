"""Do best paths matter causally? Cut each window's best path, and rank it among 99 random ones.

python examples/path_validation.py gpt2 book.txt
"""

import sys
from pathlib import Path
from statistics import median

import maslov

WINDOWS = 24
LENGTH = 24  # tokens in a window
TOP_RANKS = 5


def evenly_spaced_windows(ids):
    last_start = len(ids) - LENGTH
    starts = [number * last_start // (WINDOWS + 1) for number in range(1, WINDOWS + 1)]
    return [ids[start : start + LENGTH] for start in starts]


def summary(best_paths):
    ranks = []
    for path in best_paths:
        # A path through no head is the only one of its shape, so there is nothing to rank it among.
        if path.validation is not None and path.validation.distinct > 0:
            ranks.append(path.validation.rank)
    median_rank = median(ranks) if ranks else 0
    near_top = sum(rank <= TOP_RANKS for rank in ranks)
    median_share = median(path.share or 0 for path in best_paths)
    return (
        f"{len(ranks)} of {WINDOWS} pass through a head and so have a rank. "
        f"Its median is {median_rank}, and {near_top} are in the top {TOP_RANKS}. "
        f"The best path's median share of the margin is {median_share:.0%}."
    )


def main():
    model = maslov.load(sys.argv[1])
    text = Path(sys.argv[2]).read_text(encoding="utf-8-sig")

    best_by_max_plus = []
    best_by_beam = []
    for window in evenly_spaced_windows(model.tokenizer.encode(text)):
        found = maslov.paths(model, window, top=1, validate=True, progress=False)
        best_by_max_plus += found.max_plus
        best_by_beam += found.beam

    print(f"max_plus: {summary(best_by_max_plus)}")
    print(f"beam: {summary(best_by_beam)}")


if __name__ == "__main__":
    main()
