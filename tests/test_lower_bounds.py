"""Every lower bound in pyproject.toml can be installed with all the others."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
EXTRAS = ("torch", "transformers", "cluster")


def pinned_to_its_bound(text):
    requirement = Requirement(text)
    (bound,) = (specifier.version for specifier in requirement.specifier if specifier.operator == ">=")
    return f"{requirement.name}[{','.join(requirement.extras)}]=={bound}"


@pytest.mark.download
def test_the_lower_bounds_resolve_together():
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    extras = [text for extra in EXTRAS for text in project["optional-dependencies"][extra]]
    pins = [pinned_to_its_bound(text) for text in project["dependencies"] + extras if not text.startswith("maslov")]
    resolve = [sys.executable, "-m", "uv", "pip", "compile", "--python-version", "3.11", "-"]
    done = subprocess.run(resolve, input="\n".join(pins), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
