"""Do best paths matter causally? Cut each window's best path, and rank it among 99 random ones.

python examples/path_validation.py gpt2 book.txt
"""

import sys
from pathlib import Path
from statistics import median

import maslov

WINDOWS, LENGTH = 24, 24

model = maslov.load(sys.argv[1])
ids = model.tokenizer.encode(Path(sys.argv[2]).read_text(encoding="utf-8-sig"))
starts = [(window + 1) * (len(ids) - LENGTH) // (WINDOWS + 1) for window in range(WINDOWS)]
found = [maslov.paths(model, ids[start : start + LENGTH], top=1, validate=True, progress=False) for start in starts]
for search in ("max_plus", "beam"):
    best = [path for paths in found for path in getattr(paths, search)]
    ranks = [path.validation.rank for path in best if path.validation and path.validation.distinct]
    print(
        f"{search}: {len(ranks)} of {WINDOWS} pass through a head and so have a rank. "
        f"Its median is {median(ranks or [0])}, and {sum(rank <= 5 for rank in ranks)} are in the top 5. "
        f"The best path's median share of the margin is {median(path.share or 0 for path in best):.0%}."
    )
