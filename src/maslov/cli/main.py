"""The `maslov` command: its list of commands, and how it ends."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from maslov.cli.ablate import ablate
from maslov.cli.attention import attention
from maslov.cli.certify import certify
from maslov.cli.command import Command, Group
from maslov.cli.compare import compare
from maslov.cli.convert import convert
from maslov.cli.eval import evaluate
from maslov.cli.explain import explain
from maslov.cli.export import export
from maslov.cli.fieldrun import fieldrun
from maslov.cli.geometry import geometry
from maslov.cli.output import BAD_INPUT, INTERRUPTED, log_as_remarks, printing, tell
from maslov.cli.patch import patch
from maslov.cli.paths import paths
from maslov.cli.quantize import quantize
from maslov.cli.recite import recite
from maslov.cli.report import report
from maslov.cli.reproduce import reproduce
from maslov.cli.serve import serve
from maslov.cli.store import store_app
from maslov.cli.survey import survey
from maslov.cli.verify import verify
from maslov.core.errors import InputError
from maslov.core.version import __version__

HELP_SECTIONS = {
    "Where did this token come from?": ["explain", "store", "survey", "report", "recite"],
    "What computed it?": ["explain", "ablate", "patch", "serve"],
    "What can I throw away, and what did that break?": ["quantize", "compare"],
    "The papers' mathematics:": ["export", "eval", "certify", "attention", "paths", "geometry", "reproduce"],
    "Tools:": ["convert", "verify", "fieldrun"],
}


class SectionedGroup(Group):
    """Its help lists the commands under the questions that they answer."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        name_width = max(len(name) for name in self.commands)
        for heading, names in HELP_SECTIONS.items():
            rows = []
            for name in names:
                summary = self.commands[name].get_short_help_str(formatter.width)
                rows.append((name.ljust(name_width), summary))
            formatter.write_paragraph()
            formatter.write_text(heading)
            with formatter.indentation():
                formatter.write_dl(rows)


app = typer.Typer(
    cls=SectionedGroup,
    rich_markup_mode=None,
    epilog='Start with: maslov explain "The capital of France is"\n\nEach command has its own --help, with an example.',
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("explain", cls=Command)(explain)
app.add_typer(store_app, name="store")
app.command("survey", cls=Command)(survey)
app.command("report", cls=Command)(report)
app.command("recite", cls=Command)(recite)
app.command("ablate", cls=Command)(ablate)
app.command("patch", cls=Command)(patch)
app.command("serve", cls=Command)(serve)
app.command("quantize", cls=Command)(quantize)
app.command("compare", cls=Command)(compare)
app.command("export", cls=Command)(export)
app.command("eval", cls=Command)(evaluate)
app.command("certify", cls=Command)(certify)
app.command("attention", cls=Command)(attention)
app.command("paths", cls=Command)(paths)
app.command("geometry", cls=Command)(geometry)
app.command("reproduce", cls=Command)(reproduce)
app.command("convert", cls=Command)(convert)
app.command("verify", cls=Command)(verify)
app.command("fieldrun", cls=Command)(fieldrun)


@app.callback(invoke_without_command=True)
def maslov(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Explain the tokens that a language model predicts.

    A token was retrieved if simple rules, such as what usually follows these words, predict it. It was selected if
    they list it as a candidate, and composed if they do not. That is its route.
    """
    if version:
        from maslov.core.fused.library import library

        with printing():
            print(f"maslov {__version__}")
        if library() is None:  # pip hides the warning that the build gave
            tell("Its loops in C were not compiled, so surveys are slower. Install it again with a C compiler.")
        raise typer.Exit


def run(arguments: Sequence[str] | None = None) -> int:
    """Runs one command line, and returns its exit status: 2 for a fault in the input, 130 after Ctrl-C."""
    try:
        with log_as_remarks():
            command = typer.main.get_command(app)
            status = command.main(arguments, "maslov", standalone_mode=False, windows_expand_args=False)
    except InputError as error:
        return _refuse(str(error))
    except typer.TyperException as error:
        return _refuse(_usage_message(error))
    except OSError as error:
        file = error.filename or "a file"
        cause = error.strerror or error
        return _refuse(f"cannot use {file}: {cause}; check the path and its permissions")
    except MemoryError:
        return _refuse("this machine ran out of memory; use a smaller model or shorter contexts")
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    return status or 0


def _refuse(message: str) -> int:
    tell(f"maslov: {message}")
    return BAD_INPUT


def _usage_message(error: typer.TyperException) -> str:
    """Typer's complaint about a command line, and where to find that command's help."""
    complaint = error.format_message() if hasattr(error, "format_message") else str(error)
    complaint = complaint if complaint.endswith((".", "?")) else f"{complaint}."
    context = getattr(error, "ctx", None)
    command = context.command_path if context else "maslov"
    return f"{complaint} See '{command} --help'."


def main() -> None:
    """Sets up the process for the terminal, runs its command line, and exits."""
    _quieten_other_libraries()

    # A token may hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run())


def _quieten_other_libraries() -> None:
    """Their retries, advice and progress bars would bury the one line that says what went wrong."""
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
