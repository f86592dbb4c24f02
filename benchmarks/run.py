"""Measure maslov beside transformers and TransformerLens, as ratios taken in one run.

    python benchmarks/run.py --train novels/ --holdout book.txt

Run it on a quiet machine, with maslov's `test` extra installed. TransformerLens gets a virtual
environment of its own, made on first use unless --peer-python names one.
"""

import argparse
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from harness import HERE, Ratios, job, maslov, measure, peer_python
from maslov import load_tokenizer

SMALL, LARGE = "EleutherAI/pythia-70m", "EleutherAI/pythia-160m"
PROMPT = "The capital of France is"


class Bench:
    def __init__(self, arguments, scratch):
        self.arguments, self.scratch, self.ratios = arguments, scratch, Ratios()
        self.store = scratch / "store"
        job("build", model=SMALL, files=arguments.train, out=self.store)

    def peer(self, model, name, n):
        python = self.arguments.peer_python or peer_python()
        script = HERE / "transformer_lens_baseline.py"
        return measure(python, script, "--model", model, "--text", self.arguments.holdout, "--job", name, "--n", n)

    def survey(self, model, files=None, **options):
        return job("survey", model=model, files=files or self.arguments.holdout, store=self.store, **options)

    def faster(self, what, ours, theirs, least):
        basis = f"{ours.rate:.3g} against {theirs.rate:.3g} decisions a second"
        self.ratios.add(what, ours.rate / theirs.rate, f"at least {least}", basis)

    def slower(self, what, ours, forward, most):
        basis = f"{ours.rate:.3g} against {forward.rate:.3g} decisions a second"
        self.ratios.add(what, forward.rate / ours.rate, f"at most {most}", basis)

    def memory(self, what, ours, most):
        basis = f"{ours.peak / 1e9:.2f} GB in all"
        self.ratios.add(what, (ours.peak - ours.result["weights"]) / 1e9, f"at most {most}", basis)

    def longer(self, what, slow, quick, most):
        self.ratios.add(what, slow / quick, f"at most {most}", f"{slow:.3g} s against {quick:.3g} s")


def speed(bench):
    """`survey`, `explain` and `store build`."""
    for model, decisions, stream, window in ((SMALL, 8192, 5, 1.3), (LARGE, 4096, 3.3, 1.05)):
        name = model.rpartition("/")[2]
        forward, ours = bench.peer(model, "forward", decisions // 2), bench.survey(model, chunk=256, limit=decisions)
        bench.slower(f"{name}: chunked survey, time over the bare forward pass", ours, forward, 1.25)
        bench.faster(f"{name}: chunked survey, over TransformerLens", ours, bench.peer(model, "stream", 512), stream)
        bench.memory(f"{name}: survey's peak memory over the weights, GB", ours, 1)
        ours, theirs = bench.survey(model, window=64, limit=decisions // 24), bench.peer(model, "window", 96)
        bench.faster(f"{name}: windowed survey, over TransformerLens", ours, theirs, window)
        ours, theirs = (
            maslov("explain", PROMPT, "--model", model, "--store", bench.store),
            bench.peer(model, "stream", 5),
        )
        bench.longer(f"{name}: launch to explain, over TransformerLens", ours.wall, theirs.wall, 0.25)
    train = {"model": SMALL, "files": bench.arguments.train}
    built, tokenised = job("build", out=bench.scratch / "timed", **train), job("tokenise", **train)
    bench.longer("store build, over tokenising", built.seconds, tokenised.seconds, 2)


def probes(bench):
    """Head sweeps, and a survey that ablates."""
    for model, windows, decisions, least in ((SMALL, 8, 4096, 1.7), (LARGE, 2, 2048, 1.2)):
        name, theirs = model.rpartition("/")[2], bench.peer(model, "sweep", windows)
        sweeping = {"model": model, "file": bench.arguments.holdout}
        ours = job("sweep", windows=2 * windows, scope="all", **sweeping)
        bench.faster(f"{name}: every head, scope all, over TransformerLens", ours, theirs, least)
        ours = job("sweep", windows=8 * windows, scope="position", **sweeping)
        bench.faster(f"{name}: every head, scope position (a narrower question), over the same", ours, theirs, 10)
        forward, ours = bench.peer(model, "forward", decisions), bench.survey(model, limit=decisions, ablate=True)
        bench.slower(f"{name}: chunked survey with --ablate, time over the bare forward pass", ours, forward, 5.5)
        bench.memory(f"{name}: its peak memory over the weights, GB", ours, 2)


def scale(bench):
    """Ten times the work, and `report` on a million rows."""
    train, folder, large = bench.arguments.train, bench.scratch / "long", bench.scratch / "million"
    short, long = bench.survey(SMALL, train, limit=10_000), bench.survey(SMALL, train, limit=100_000, out=folder)
    bench.longer("survey of ten times the tokens: time", long.seconds, short.seconds, 11)
    basis = f"{long.peak / 1e9:.2f} against {short.peak / 1e9:.2f} GB"
    bench.ratios.add("survey of ten times the tokens: peak memory", long.peak / short.peak, "at most 1.1", basis)
    job("enlarge", folder=folder, files=train, out=large, model=SMALL, store=bench.store, rows=1_000_000)
    bench.longer("report on 1M rows, over surveying 100k", job("report", folder=large).wall, long.seconds, 0.1)
    for path in (folder, large):
        shutil.rmtree(path)


def stores(bench):
    """A store of 22M tokens against one of 2.2M, from the installed packages' source code."""
    sources = bench.scratch / "sources"
    if not sources.exists():
        sources.mkdir()
        texts = (path.read_text(errors="ignore") for path in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")))
        for number, text in enumerate(dict.fromkeys(texts)):
            (sources / f"{number:06}.txt").write_text(text)
    paths = {tokens: bench.scratch / f"store-{tokens}" for tokens in (2_200_000, 22_000_000)}
    small, large = (job("build", model=SMALL, files=sources, out=out, tokens=n) for n, out in paths.items())
    if large.result["n"] < max(paths):
        sys.exit("the installed packages hold too little source code; install the test extra")
    keys = f"{large.result['quads']:,} against {small.result['quads']:,} quad keys"
    bench.longer("store of 22M tokens against 2.2M: time", large.seconds, small.seconds, 13)
    bench.ratios.add("store of 22M tokens: peak memory, GB", large.peak / 1e9, "at most 2", keys)
    small, large = (job("look_up", store=path) for path in paths.values())
    bench.ratios.add("store of 22M tokens: seconds to open", large.result["opening"], "at most 0.2")
    bench.longer("store of 22M tokens against 2.2M: look-ups", large.seconds, small.seconds, 2)


def workers(bench):
    """Starting the cluster and loading on its workers are inside the time."""
    one, two = (bench.survey(SMALL, limit=32768, workers=count) for count in (1, 2))
    bench.faster("two one-thread workers, over one", two, one, 1.7)


def logic(bench):
    """Exports, the Datalog engine and certificates. The commands are timed from launch to exit."""
    common, program = (PROMPT, "--model", LARGE, "--store", bench.store), bench.scratch / "decision.dl"
    both = maslov("export", *common, "--out", program).wall + maslov("eval", program, "--semiring", "log").wall
    bench.longer("export and eval, over explain", both, maslov("explain", *common).wall, 2)
    ours, theirs = job("closure", facts=100_000), job("closure", facts=100_000, engine="clingo")
    bench.longer("transitive closure of 100k facts, over clingo", ours.seconds, theirs.seconds, 10)
    bench.longer("transitive closure of 1M facts, over 100k", job("closure", facts=1_000_000).seconds, ours.seconds, 15)
    certified = maslov("certify", *common, "--level", "head")
    bench.ratios.add("certify --level head on pythia-160m, seconds", certified.wall, "at most 30")


def tropical(bench):
    """`attention`, `paths`, `geometry` and the max-plus product."""
    add, holdout = bench.ratios.add, bench.arguments.holdout
    took = job("tropical", model=LARGE, file=holdout).result
    sweep = took["betas"] * took["pass"]
    bench.longer("attention: all layers, in passes for each beta", took["all_layers"], sweep, 1.3)
    further = took["each_layer"] - took["all_layers"]
    bench.longer("attention: one layer at a time, in further passes for each", further, sweep * took["layers"], 1)
    bench.longer("paths on 64 tokens, in passes", took["paths"], took["short_pass"], 10)
    short, long = (job("paths", model=SMALL, tokens=tokens).result["held"] / 1e6 for tokens in (256, 512))
    add("paths on twice the tokens: memory", long / short, "at most 4", f"{long:.0f} against {short:.0f} MB")
    ours, surveyed = job("geometry", model=LARGE, file=holdout, store=bench.store), bench.survey(LARGE, limit=8192)
    bench.longer("geometry, over 50,000 decisions at a survey's rate", ours.seconds, 50_000 / surveyed.rate, 1)
    bench.memory("geometry: peak memory over the weights, GB", ours, 2)
    add("max-plus product of 2,000 by 2,000: peak memory, GB", job("product", size=2000).peak / 1e9, "at most 0.5")


def pages(bench):
    """The explorer on 1,000 tokens, and a report's size."""
    add, page = bench.ratios.add, bench.scratch / "page.html"
    ids = load_tokenizer(LARGE).encode(bench.arguments.holdout.read_text(encoding="utf-8")[:20_000])[-1000:]
    common = ("explain", "--ids", ",".join(map(str, ids)), "--model", LARGE, "--store", bench.store, "--json")
    bench.longer("explorer, over explain --json", maslov(*common, "--html", page).wall, maslov(*common).wall, 2)
    add("explorer of 1,000 tokens, MB", page.stat().st_size / 1e6, "at most 5")
    add("explorer's slowest click, ms", 1000 * job("click", page=page).seconds, "at most 100")
    sizes = []
    for rows in (1024, 10_240):
        bench.survey(SMALL, limit=rows, out=(folder := bench.scratch / "reported"))
        maslov("report", folder, "--html", page)
        sizes.append(page.stat().st_size / 1e3)
        shutil.rmtree(folder)
    add("report of ten times the rows: size", sizes[1] / sizes[0], "at most 1.1", f"{sizes[1]:.0f} kB")


def qwen(bench):
    """A random checkpoint of the shape of the paper's own models."""
    folder, holdout = bench.scratch / "qwen", bench.arguments.holdout
    if not folder.exists():
        job("qwen", out=folder)
    checked = maslov("verify", "--ids", ",".join(map(str, range(0, 151_936, 1200))), "--model", folder, "--json").result
    bench.ratios.add("Qwen2.5-0.5B's shape: largest error of a logit", checked["max_error"], "at most 0.0001")
    loaded = job("load", model=folder)
    basis = f"{loaded.peak / 1e9:.2f} GB"
    bench.ratios.add(
        "its peak in loading, over the weights", loaded.peak / loaded.result["weights"], "at most 1.3", basis
    )
    forward = job("forward", model=folder, file=holdout, decisions=1024)
    ours = job("survey", model=folder, files=holdout, store="none", limit=2048)
    bench.slower("its chunked survey, time over the bare forward pass", ours, forward, 1.6)


SUITES = {suite.__name__: suite for suite in (speed, probes, scale, stores, workers, logic, tropical, pages, qwen)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", type=Path, required=True, help="a folder of text files, 1M tokens or more")
    parser.add_argument("--holdout", type=Path, required=True, help="a text file, 40k tokens or more")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-python", type=Path, help="a Python that has TransformerLens 4.5")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        for _ in range(arguments.rounds):
            for suite in arguments.suites:
                SUITES[suite](bench)
        bench.ratios.show()


if __name__ == "__main__":
    main()
