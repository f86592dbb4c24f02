"""What a survey and a comparison have in common: the rows of the shards that were finished when one was opened."""

from functools import cached_property
from typing import Any

from maslov.core.result_page import ResultWithPage
from maslov.surveys.folder import SurveyFolder


class FinishedRows(ResultWithPage):
    """`Survey` and `Comparison` each describe these attributes."""

    def __init__(self, folder: SurveyFolder) -> None:
        self.folder = folder
        self.store = folder.run_file.store
        self.options = folder.options
        self.shards = folder.done()
        self.n = folder.plan.count_decisions(self.shards)
        self.planned = folder.plan.decisions

    def __len__(self) -> int:
        return self.n

    @property
    def complete(self) -> bool:
        """Whether every planned decision has its row."""
        return self.n == self.planned

    @cached_property
    def passages(self) -> int:
        """How many chunks, or runs of windows, the rows come from. The intervals resample these."""
        table = self.folder.read(self.shards, ["passage"])
        return len(table["passage"].unique())

    def to_frame(self, columns: list[str] | None = None) -> Any:
        """Reads the rows.

        Args:
            columns: The columns to read. The default is all of them.

        Returns:
            A pandas frame with a row for each decision, in reading order.

        Example:
            run.to_frame(["document", "position", "margin", "route"])
        """
        return self.folder.read(self.shards, columns).to_pandas()

    def documents(self) -> Any:
        """A pandas frame of each document's `name` and the `tokens` read of it, indexed like the column `document`."""
        import pandas as pd

        corpus = self.folder.corpus
        names = [corpus.name(document) for document in range(len(corpus))]
        frame = pd.DataFrame({"name": names, "tokens": corpus.lengths()})
        return frame.rename_axis("document")
