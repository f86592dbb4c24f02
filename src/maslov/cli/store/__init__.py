"""`maslov store`: the commands that make and inspect stores."""

import typer

from maslov.cli.command import Command, Group
from maslov.cli.store import build, capture, export, find, info, upgrade

store_app = typer.Typer(
    cls=Group,
    rich_markup_mode=None,
    help="Make and inspect stores of simple rules.\n\n"
    "A store holds what followed each context in some text. A token's route is relative to a store, so compare routes "
    "only under the same one.",
)
store_app.command("build", cls=Command)(build.build)
store_app.command("capture", cls=Command)(capture.capture)
store_app.command("info", cls=Command)(info.info)
store_app.command("find", cls=Command)(find.find)
store_app.command("export", cls=Command)(export.export)
store_app.command("upgrade", cls=Command)(upgrade.upgrade)
