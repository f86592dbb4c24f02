"""maslov's GGUF files against llama.cpp's own, at no larger size: the tables and the plot in docs/gguf-quality.md.

    python benchmarks/gguf_quality.py NOVELS --folder DIR [--models MODEL ...] [--plot FILE]

NOVELS is a folder of plain-text novels, none of them Treasure Island. Both tools are calibrated on the same stretches
of those, and every figure comes from `llama-perplexity`. What is finished stays in DIR, so the run can be resumed.
It needs llama.cpp's programs on the path. Nothing is timed.
"""

import argparse
import json
import re
import subprocess
import sysconfig
from pathlib import Path

import maslov
from maslov.text.chat import render_conversations
from maslov.text.conversation import Conversation

HERE = Path(__file__).resolve().parent
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRESETS = ("Q3_K_M", "IQ4_XS", "Q4_K_M")
# For each model and each text that it is tested on, the most that maslov's KL may be, over llama.cpp's.
TARGETS = {
    SMOLLM: {"novel": 0.4, "code": 0.7, "chat": 0.7},
    "gpt2": {"novel": 0.7},
    "EleutherAI/pythia-410m": {"novel": 0.7},
}
STRETCHES_OF_A_NOVEL = 3
STRETCH_LENGTH = 2300  # characters
MODULES = ("argparse", "ast", "asyncio/tasks", "csv", "difflib", "fractions", "heapq", "pathlib", "shutil", "tarfile")
CHUNKS = ["-c", 256, "-b", 256]
TESTED_CHUNKS = ["--chunks", 16]


def calibration_text(novels: Path) -> str:
    stretches = []
    for novel in sorted(novels.glob("*.txt")):
        text = novel.read_text(encoding="utf-8")
        for number in range(1, STRETCHES_OF_A_NOVEL + 1):
            start = text.index("\n\n", len(text) * number // (STRETCHES_OF_A_NOVEL + 1))
            stretches.append(text[start : start + STRETCH_LENGTH].strip())
    return "\n\n".join(stretches)


def tested_text(kind: str, model: str) -> str:
    if kind == "novel":
        return (HERE.parent / "examples/texts/holdout.txt").read_text(encoding="utf-8")
    if kind == "code":  # from past each module's opening, which is mostly prose
        library = Path(sysconfig.get_path("stdlib"))
        return "\n".join((library / f"{name}.py").read_text(encoding="utf-8")[6000:8500] for name in MODULES)
    rows = (HERE / "chats.jsonl").read_text(encoding="utf-8").splitlines()
    conversations = [Conversation.of(json.loads(row)["messages"]) for row in rows]
    return "".join(render_conversations(maslov.load_tokenizer(model), conversations))


def run(*command: object) -> str:
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    if finished.returncode:
        raise SystemExit(finished.stderr[-2000:])
    return finished.stdout + finished.stderr


class Contest:
    """One model's files. Each step is skipped if its file is there."""

    def __init__(self, model: str, calibration: Path, folder: Path) -> None:
        self.model = model
        self.calibration = calibration
        self.folder = folder / model.rpartition("/")[2]
        self.folder.mkdir(exist_ok=True)
        self.original = self.folder / "F16.gguf"
        if not self.original.exists():
            maslov.convert(model, self.original)

    def theirs(self, preset: str) -> Path:
        importance = self.folder / "imatrix.gguf"
        if not importance.exists():
            run("llama-imatrix", "-m", self.original, "-f", self.calibration, "-o", importance, "--no-ppl", *CHUNKS)
        path = self.folder / f"llama.cpp-{preset}.gguf"
        if not path.exists():
            run("llama-quantize", "--imatrix", importance, self.original, path, preset)
        return path

    def ours(self, preset: str) -> Path:
        path = self.folder / f"maslov-{preset}.gguf"
        if not path.exists():
            size = self.theirs(preset).stat().st_size / 1e6
            maslov.quantize_gguf(maslov.load(self.model), self.calibration, path, size, work=self.folder / "work")
        return path

    def kl(self, path: Path, kind: str) -> float:
        """From the float16 file to this one."""
        logits = self.folder / f"{kind}.kld"
        if not logits.exists():
            text = self.folder / f"{kind}.txt"
            text.write_text(tested_text(kind, self.model), encoding="utf-8")
            options = ["--kl-divergence-base", logits, "--no-escape", *CHUNKS, *TESTED_CHUNKS]
            run("llama-perplexity", "-m", self.original, "-f", text, *options)
        log = path.with_suffix(f".{kind}.log")
        if not log.exists():
            printed = run("llama-perplexity", "-m", path, "--kl-divergence-base", logits, "--kl-divergence", *CHUNKS)
            log.write_text(printed, encoding="utf-8")
        return float(re.search(r"Mean +KLD: +([\d.]+)", log.read_text(encoding="utf-8"))[1])


def plot(curves: dict[str, dict[str, list[tuple[float, float]]]], path: Path) -> None:
    """`curves` has the sizes and the KLs, by panel and then by tool."""
    from matplotlib.figure import Figure

    figure = Figure((9, 5.4), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    for axes, (title, by_tool) in zip(panels, curves.items()):
        for (tool, points), style in zip(by_tool.items(), ("s--", "o-")):
            axes.plot(*zip(*sorted(points)), style, label=tool, color="#5f6873" if tool == "llama.cpp" else "#009e73")
        for preset, point, offset in zip(PRESETS, by_tool["llama.cpp"], [(5, 2), (-26, -12), (-8, 7)]):
            axes.annotate(preset, point, xytext=offset, textcoords="offset points", fontsize=7)
        axes.set(xlabel="size, in MB", ylabel="KL, in nats", xmargin=0.2, ymargin=0.12)
        axes.set_ylim(bottom=0)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[len(curves) :]:
        axes.set_axis_off()
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.savefig(path, dpi=100)


def main(novels: Path, folder: Path, models: list[str], plot_path: Path | None) -> None:
    folder.mkdir(exist_ok=True)
    calibration = folder / "calibration.txt"
    calibration.write_text(calibration_text(novels), encoding="utf-8")

    print("| Model | Text | Preset | Its MB | maslov's MB | Its KL | maslov's KL | Ratio | Target | Met |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    curves = {}
    for model in models:
        contest = Contest(model, calibration, folder)
        for kind, target in TARGETS[model].items():
            points = curves[f"{contest.folder.name}, {kind}"] = {"llama.cpp": [], "maslov": []}
            for preset in PRESETS:
                files = [contest.theirs(preset), contest.ours(preset)]
                their_size, our_size = (file.stat().st_size / 1e6 for file in files)
                their_kl, our_kl = (contest.kl(file, kind) for file in files)
                points["llama.cpp"].append((their_size, their_kl))
                points["maslov"].append((our_size, our_kl))

                ratio = our_kl / their_kl
                met = "yes" if ratio <= target and our_size <= their_size else "NO"
                figures = f"{their_size:.2f} | {our_size:.2f} | {their_kl:.4f} | {our_kl:.4f} | {ratio:.2f}"
                print(f"| {contest.folder.name} | {kind} | {preset} | {figures} | {target} | {met} |", flush=True)
    if plot_path is not None:
        plot(curves, plot_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("novels", type=Path)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--models", nargs="*", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    main(arguments.novels, arguments.folder, arguments.models, arguments.plot)
