"""The arguments and options that the store's commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

StoreFolder = Annotated[Path, Argument(metavar="STORE", help="The store's folder.")]
NewStore = Annotated[Path, Option(metavar="STORE", help="The store's folder. An older store there is replaced.")]
NoGrammar = Annotated[bool, Option("--no-grammar", help="Leave out the grammar rule and its closed class of words.")]
Closed = Annotated[
    Path | None,
    Option(metavar="FILE", help="Your own closed class (words such as 'the' and 'of'), one word a line."),
]
