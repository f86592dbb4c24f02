"""What lets a result show itself as a page. The views are imported only when one is asked for."""

from pathlib import Path

from maslov.core.atomic_files import check_replaceable, new_file
from maslov.core.input_files import PathLike

GENERATOR = '<meta name="generator" content="maslov">'  # marks a page as maslov's own
HEAD_BYTES = 1024  # the mark lies within this much of a page's start


def check_page_destination(path: Path) -> None:
    """Refuse a `path` that cannot be written, or that holds anything but an older page of maslov's."""

    def is_page() -> bool:
        with path.open("rb") as stream:
            return GENERATOR.encode() in stream.read(HEAD_BYTES)

    check_replaceable(path, "maslov page", is_page)


class ResultWithPage:
    """A result that can be saved as a web page, and that shows itself in a notebook."""

    def to_html(self) -> str:
        """Render this result as a web page.

        Returns:
            The HTML of one self-contained page, which works offline.

        Example:
            >>> page = maslov.explain(model, "The capital of France is").to_html()
        """
        from maslov.views.pages import page_of

        return page_of(self)

    def save_html(self, path: PathLike) -> None:
        """Save this result as one self-contained web page, which works offline.

        Args:
            path: The file to write. An older page of maslov's is replaced, and any other file is refused.

        Returns:
            None.

        Example:
            >>> maslov.explain(model, "The capital of France is").save_html("paris.html")
        """
        file = Path(path)
        check_page_destination(file)
        page = self.to_html().encode(errors="backslashreplace")
        with new_file(file) as stream:
            stream.write(page)

    def _repr_html_(self) -> str | None:
        from maslov.views.pages import framed

        return framed(self.to_html())
