"""Reading a corpus out of its file."""

import maslov
from jobs.timing import Answer, timed
from maslov.text.corpus_reader import CorpusReader
from maslov.text.files.reader import FileReader


def documents(file: str) -> Answer:
    """Every document, without tokenising it."""

    def count_blocks() -> int:
        count = 0
        for document in FileReader(maslov.TextFiles(file)).documents():
            # A long text is read a block at a time, and only when it is asked for.
            count += sum(1 for _ in getattr(document.content, "blocks", [None]))
        return count

    blocks, seconds = timed(count_blocks)
    return {"n": blocks, "seconds": seconds}


def ids(model: str, file: str) -> Answer:
    """Every document through the tokenizer, keeping none."""
    reader = CorpusReader(maslov.load_tokenizer(model), maslov.TextFiles(file))
    return {"n": sum(len(part.ids) for part in reader.parts())}
