"""Compiles the loops in `src/maslov/core/fused` as a wheel is built. Without a C compiler, maslov goes without them."""

import os
import runpy
import shlex
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

FUSED = Path(__file__).parent / "src/maslov/core/fused"
# Only the sums that have a pragma may be reordered.
FLAGS = ("-O3", "-shared", "-fPIC", "-fno-fast-math", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math")


def compile_library() -> Path:
    library: Path = runpy.run_path(str(FUSED / "location.py"))["library_path"]()
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, *FLAGS, *sorted(FUSED.glob("*.c")), "-o", library, "-lm"], check=True)
    return library


class CompileLoops(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        try:
            library = compile_library()
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The loops in C were not compiled, so surveys will be slower: {error}")
            return
        platform = next(tag for tag in platform_tags() if "manylinux" not in tag)  # which would promise more
        build_data["artifacts"].append(library.name)
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform}"  # the library knows nothing of Python
