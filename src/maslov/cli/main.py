"""The `maslov` command: its list of commands, and how it ends."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from maslov.cli import explaining, fieldrun, logic, models, probing, reproducing, stores, surveying, tropical
from maslov.cli.spreading import SpreadingCommand
from maslov.core.errors import InputError
from maslov.core.version import __version__

app = typer.Typer(
    rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
store_app = typer.Typer(
    rich_markup_mode=None, help="Make and inspect stores: the simple rules that routes are relative to."
)


@app.callback(invoke_without_command=True)
def maslov(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """For every token that a language model predicts: was it retrieved, selected or composed?"""
    if version or context.invoked_subcommand is None:
        print(f"maslov {__version__}" if version else context.get_help())
        raise typer.Exit


for command in (
    *(explaining.explain, surveying.survey, surveying.report, probing.ablate, probing.quantize),
    *(logic.export, logic.evaluate, logic.certify, tropical.attention, tropical.paths, tropical.geometry),
    *(reproducing.reproduce, models.convert, models.verify, fieldrun.fieldrun),
):
    app.command("eval" if command is logic.evaluate else None, cls=SpreadingCommand)(command)
for store_command in (stores.build, stores.capture, stores.info, stores.find, stores.export):
    store_app.command(cls=SpreadingCommand)(store_command)
app.add_typer(store_app, name="store")


def run(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 2 for a fault in the input, 130 after Ctrl-C."""
    try:
        return typer.main.get_command(app).main(arguments, "maslov", standalone_mode=False) or 0
    except InputError as error:
        return _refuse(str(error))
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        message = getattr(error, "format_message", error.__str__)()
        return _refuse(f"{message} See '{context.command_path if context else 'maslov'} --help'.")
    except OSError as error:
        place = f" {error.filename}" if error.filename else ""
        return _refuse(f"cannot use{place or ' a file'}: {error.strerror or error}; check the path and its permissions")
    except MemoryError:
        return _refuse("this machine ran out of memory; use a smaller model or shorter contexts")
    except (KeyboardInterrupt, typer.Abort):
        return 130


def _refuse(message: str) -> int:
    from maslov.views.terminal import visible

    print(f"maslov: {visible(message)}", file=sys.stderr)
    return 2


def main() -> None:
    # Other libraries' retries, advice and bars would bury the one line that says what went wrong.
    for name in ("HF_HUB_VERBOSITY", "TRANSFORMERS_VERBOSITY"):
        os.environ.setdefault(name, "error")
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    log = logging.getLogger("maslov")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run())
