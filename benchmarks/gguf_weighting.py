"""Does weighting the calibration by route or by margin keep more composed tokens? The table in docs/gguf-quality.md.

    python benchmarks/gguf_weighting.py NOVELS BOOK --folder DIR --model MODEL --size MB [--weightings NAME ...]

Files of one size are calibrated as in gguf_quality.py, and compared with the model on BOOK. Routes are relative to a
store of the NOVELS. What is finished stays in DIR, so the run can be resumed. Nothing is timed.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import maslov
from gguf_quality import calibration_text
from maslov.comparisons.comparer import Comparer
from maslov.core import defaults
from maslov.core.intervals import Bootstrap
from maslov.quantization.quantize import ROUTE_WEIGHTS
from maslov.quantization.to_gguf.calibration import Calibration
from maslov.quantization.to_gguf.quantiser import Quantiser
from maslov.quantization.to_gguf.work_folder import opened_work_folder
from maslov.retrieval.routes import DEFAULT_CAPS, Proposals
from maslov.views.estimates import estimate_text

# "reseeded" also counts every decision alike. It only draws other probes, and so shows how much is chance.
WEIGHTINGS = ("route", "margin", "reseeded")
MARGIN_WEIGHTS = np.array([4, 2, 1], np.float32)  # for each third of the decisions, the closest calls first
COMPARED_DECISIONS = 16384


def weighted(calibration: Calibration, weighting: str, model: maslov.Model, store: maslov.Store) -> Calibration:
    if weighting == "none":
        return calibration
    if weighting == "reseeded":
        return replace(calibration, seed=calibration.seed + 1)

    all_contexts = [batch.contexts for batch in calibration.batches]
    decided = list(model.backend.map(Comparer(model, model), all_contexts))
    thirds = np.quantile(np.concatenate([columns["margin"] for columns in decided]), [1 / 3, 2 / 3])
    weights = []
    for contexts, columns in zip(all_contexts, decided):
        if weighting == "margin":
            weights.append(MARGIN_WEIGHTS[np.searchsorted(thirds, columns["margin"])])
        else:
            routes = Proposals(store, contexts, DEFAULT_CAPS).route(columns["token_id_a"])["route"]
            weights.append(np.array([ROUTE_WEIGHTS[route] for route in routes], np.float32))
    return replace(calibration, importances=weights)


def main(novels: Path, book: Path, folder: Path, name: str, size: float, weightings: list[str]) -> None:
    model = maslov.load(name)
    folder = folder / name.rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "store").exists():
        maslov.Store.build(model, novels, out=folder / "store")
    store = maslov.Store.load(folder / "store")
    text = folder / "calibration.txt"
    text.write_text(calibration_text(novels), encoding="utf-8")
    calibration = Calibration.of(model, maslov.TextFiles(text), defaults.CALIBRATION_SAMPLE, None, 0, progress=True)

    def rows_of(weighting: str):
        path = folder / f"weighted-{weighting}-{size}.gguf"
        if not path.exists():
            own = weighted(calibration, weighting, model, store)
            work_path = folder / ("work" if weighting == "none" else f"work-{weighting}")
            with opened_work_folder(work_path, model, own) as work:
                Quantiser(model, size, progress=True).write(path, own, work)
        options = {"store": store, "sampling": maslov.Sampling(sample=COMPARED_DECISIONS)}
        return maslov.compare(model, maslov.load(path), book, out=path.with_suffix(".rows"), **options).to_frame()

    plain = rows_of("none")
    bootstrap = Bootstrap(plain["passage"].to_numpy())
    composed = (plain["route"] == "composed").to_numpy()
    print(f"{composed.sum():,} of {len(plain):,} decisions are composed.")
    print(f"Unweighted, {plain['agrees'][composed].mean():.1%} of those are kept.")
    print(f"The KL is {plain['kl'][composed].mean():.4f} on them, and {plain['kl'].mean():.4f} on all.")
    print("| Weighting | Change in composed tokens kept | Change in their KL | Change in all KL |\n|---|---|---|---|")
    for weighting in weightings:
        rows = rows_of(weighting)
        kept = bootstrap.mean(rows["agrees"].to_numpy(float) - plain["agrees"].to_numpy(float), composed)
        change = (rows["kl"] - plain["kl"]).to_numpy()
        composed_kl = bootstrap.ratio(change * composed, plain["kl"].to_numpy() * composed)
        all_kl = bootstrap.ratio(change, plain["kl"].to_numpy())
        figures = " | ".join(estimate_text(estimate, share=True) for estimate in (kept, composed_kl, all_kl))
        print(f"| {weighting} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("novels", type=Path)
    parser.add_argument("book", type=Path)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--size", type=float, required=True)
    parser.add_argument("--weightings", nargs="*", choices=WEIGHTINGS, default=WEIGHTINGS)
    arguments = parser.parse_args()
    main(arguments.novels, arguments.book, arguments.folder, arguments.model, arguments.size, arguments.weightings)
