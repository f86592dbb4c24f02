"""Each reader, given a damaged file, ends with a result or one line. MASLOV_FUZZ_ROUNDS makes the search longer."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

from fieldrun_files import write_bundle
from maslov.theory.certificates.certificate import digest_of

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("MASLOV_FUZZ_ROUNDS", 12))
ODD = [
    None,
    True,
    -1,
    0,
    1,
    3,
    1.5,
    2**31,
    10**30,
    1e308,
    float("nan"),
    "",
    "x",
    "../x",
    "\ud800",
    [],
    [[]],
    [-1],
    {},
    {"": 1},
]
EXPLAIN = ("explain", "the cat sat by the cat", "--model", "bundle", "--store", "store", "--html", "page.html")
SURVEY = ("survey", "text.txt", "--model", "bundle", "--store", "store", "--chunk", 8, "--out", "survey")
REPORT = ("report", "survey", "--store", "store")
PLAN = ("quantize", "text.txt", "--model", "bundle", "--store", "none", "--plan", "plan.json", "--random-plans", 1)
FIELDRUN = ("explain", "--ids", "1,3,5", "--model", "m", "--store", "store.json")
COMMANDS = {
    "bundle/manifest.json": [EXPLAIN, PLAN],
    "bundle/tokenizer.json": [EXPLAIN],
    "bundle/arrays.bin": [EXPLAIN],
    "store/manifest.json": [EXPLAIN, ("store", "info", "store")],
    "store/arrays.bin": [EXPLAIN, ("store", "find", "store", "the cat"), ("store", "export", "store", "--out", "s.dl")],
    "survey/run.json": [REPORT, SURVEY],
    "survey/corpus/manifest.json": [REPORT],
    "survey/corpus/arrays.bin": [REPORT],
    "survey/decisions/shard-00000000.parquet": [("report", "survey")],
    "certificate.json": [("certify", "--check", "certificate.json", "--model", "bundle")],
    "plan.json": [PLAN],
    "store.json": [FIELDRUN],
    "m.fieldrun.json": [FIELDRUN],
    "m.fieldrun.bin": [FIELDRUN],
}
FOUND = {  # seeds of longer searches that once ended in a traceback
    "bundle/arrays.bin": [21],
    "plan.json": [63, 81, 228],
    "store/manifest.json": [35, 52, 60],
    "store/arrays.bin": [16],
    "survey/run.json": [35, 44, 56, 64, 74, 92],
}


def damaged(name, content, rng):
    if not name.endswith(".json"):
        place = rng.randrange(len(content)) // 4 * 4
        return (
            content[:place]
            + rng.choice([b"\xff" * 4, b"\0" * 4, b"\x63\0\0\0", rng.randbytes(4)])
            + content[place + 4 :]
        )
    saved = holder = json.loads(content)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85):
            break
        holder = holder[key]
    holder[key] = rng.choice(ODD)
    if rng.random() < 0.15:
        del holder[key]
    if name == "certificate.json":  # or the digest would turn every one away at the door
        saved["digest"] = digest_of(saved)
    return json.dumps(saved).encode()


@pytest.fixture
def files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "formats/1", tmp_path / "files"))
    cli("store", "export", "store", "--format", "fieldrun", "--out", "store.json")
    write_bundle("m", "rope", "i8")


def outcomes(cli, name, seeds):
    whole = Path(name).read_bytes()
    for seed in seeds:
        Path(name).write_bytes(damaged(name, whole, random.Random(seed)))
        for command in COMMANDS[name]:
            try:
                status, _, err = cli.run(*command, *["--json"] * (seed % 2))
                lines = [line for line in err.splitlines() if "maslov store upgrade" not in line]  # it is of version 1
                if status not in (0, 1) and (status, len(lines)) != (2, 1):
                    yield seed, status, err
            except Exception as error:
                yield seed, command[0], repr(error)[:150]


@pytest.mark.parametrize("name", COMMANDS)
def test_damaged_files(files, cli, name):
    assert not list(outcomes(cli, name, [*range(ROUNDS), *FOUND.get(name, ())]))
