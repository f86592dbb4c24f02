"""What lets a result show itself as a page. The views are imported only when one is asked for."""

from pathlib import Path

from maslov.core.atomic_files import check_replaceable, new_file
from maslov.core.input_files import PathLike

GENERATOR = '<meta name="generator" content="maslov">'


def check_page_destination(path: Path) -> None:
    def is_page() -> bool:
        with path.open("rb") as stream:
            return GENERATOR.encode() in stream.read(1024)

    check_replaceable(path, "maslov page", is_page)


class ResultWithPage:
    def to_html(self) -> str:
        """One self-contained page, which works offline."""
        from maslov.views.pages import page_of

        return page_of(self)

    def save_html(self, path: PathLike) -> None:
        """An older page of maslov's is replaced, and nothing else."""
        check_page_destination(Path(path))
        page = self.to_html().encode(errors="backslashreplace")
        with new_file(Path(path)) as stream:
            stream.write(page)

    def _repr_html_(self) -> str | None:
        from maslov.views.pages import framed

        return framed(self.to_html())
