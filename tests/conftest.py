import json
import os
from dataclasses import dataclass
from functools import cache

import pytest
import torch

import maslov
import tiny
from browsing import CHROMIUM
from maslov.cli.main import run

torch.set_num_threads(1)  # on tiny models, threads only wait for each other


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MASLOV_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def no_terminal_width():
    """pytest-xdist gives its workers one, and commands would fold their tables to it."""
    os.environ.pop("COLUMNS", None)


@pytest.fixture(scope="session", params=tiny.FAMILIES)
def pair(request):
    """One tiny model of each family, in transformers and in maslov."""
    live = tiny.live(request.param)
    return live, maslov.load(live, tiny.tokenizer())


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return tiny.save(tiny.live("llama"), tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def model(checkpoint):
    return maslov.load(checkpoint)


@pytest.fixture(scope="session")
def book(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "book.txt"
    path.write_text(tiny.prose(400, seed=1), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def store(model, tmp_path_factory):
    """Captured, since a random model never agrees with a corpus."""
    return maslov.Store.capture(model, tokens=2000, out=tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def real():
    """Loads a model from the hub, once."""
    return cache(maslov.load)


def pytest_collection_modifyitems(items):
    """The fixtures that a test uses tell what it needs."""
    for item in items:
        if "real" in item.fixturenames:
            item.add_marker(pytest.mark.download)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


def pytest_terminal_summary(terminalreporter):
    if not CHROMIUM:
        terminalreporter.line("Page tests need Chromium on the path: apt install chromium, or brew install chromium")


@dataclass
class Command:
    capture: pytest.CaptureFixture

    def run(self, *arguments):
        self.capture.readouterr()
        status = run([str(argument) for argument in arguments])
        return status, *self.capture.readouterr()

    def __call__(self, *arguments):
        status, out, err = self.run(*arguments)
        assert status == 0, err
        return out

    def json(self, *arguments):
        document = json.loads(self(*arguments, "--json"), parse_constant=pytest.fail)
        assert type(document["schema"]) is int
        return document

    def refusal(self, *arguments):
        """The one line that a fault in the input must give."""
        status, out, err = self.run(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err


@pytest.fixture
def cli(capsys):
    return Command(capsys)
