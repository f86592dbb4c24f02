"""How far maslov and llama.cpp agree on GGUF files: the table in docs/gguf.md.

    python benchmarks/llama_cpp_agreement.py [MODEL ...] [--types TYPE ...]

It needs the test extra, and llama.cpp's programs on the path. Nothing is timed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import maslov

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

import llama_cpp  # noqa: E402

MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2", "EleutherAI/pythia-70m")
QUANTISED_TYPES = ("Q8_0", "Q4_K_M")
TEXT = (ROOT / "examples/texts/holdout.txt").read_text(encoding="utf-8")
SIZES = {"chunk": 256, "chunks": 4}


def compare(name: str, file_type: str, path: Path, model: maslov.Model) -> None:
    same_ids = llama_cpp.ids(path, TEXT) == model.tokenizer.encode(TEXT, special_tokens=True)
    theirs = llama_cpp.perplexity(path, TEXT, **SIZES)
    ours = llama_cpp.perplexity_by_maslov(model, TEXT, **SIZES)
    cells = [name, file_type, "yes" if same_ids else "NO", f"{theirs:.3f}", f"{ours:.3f}", f"{ours / theirs - 1:+.2%}"]
    print("|", " | ".join(cells), "|", flush=True)


def main(names: list[str], file_types: list[str]) -> None:
    print("| Model | File | Same ids | llama.cpp | maslov | Difference |\n|---|---|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            path = maslov.convert(name, Path(folder, "model.gguf")).path
            short_name = name.rpartition("/")[2]
            compare(short_name, "F16", path, maslov.load(name))
            for file_type in file_types:
                quantised = llama_cpp.quantize(path, file_type)
                compare(short_name, file_type, quantised, maslov.load(quantised))
                quantised.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--types", nargs="*", default=QUANTISED_TYPES, help="the types that llama-quantize makes")
    arguments = parser.parse_args()
    main(arguments.models, arguments.types)
