"""The process in which the functions of `jobs` run. `harness/processes.py` starts it.

Each line on standard input asks for one job, and one line on standard output answers it. Both are JSON. It imports only
what the job does, so it also runs in TransformerLens's environment, and on an earlier maslov.
"""

import importlib
import json
import os
import sys


def main() -> None:
    # Whatever a library prints goes to standard error, so that it cannot be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    for line in sys.stdin:
        request = json.loads(line)
        module, _, function = request["job"].partition(".")
        job = getattr(importlib.import_module(f"jobs.{module}"), function)
        print(json.dumps(job(**request["arguments"]) or {}), file=answers, flush=True)


if __name__ == "__main__":
    main()
