"""The one way from users' files to token ids, which every job that takes a corpus uses."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.text.chat import render_conversations
from maslov.text.conversation import Conversation
from maslov.text.documents import Document, in_parts
from maslov.text.doubts import PaddingCount, SilentConversations
from maslov.text.files import TextFiles
from maslov.text.files.content import EMPTY, Ids, RawDocument
from maslov.text.files.reader import FileReader
from maslov.text.pieces import Stretch, tokenise
from maslov.text.replies import find_replies
from maslov.text.tokenizer import Tokenizer

# Starting a template's process costs as much as rendering many conversations, so it gets many at once.
CONVERSATIONS_AT_ONCE = 4096
CHARACTERS_AT_ONCE = 1 << 22

NO_IDS = np.empty(0, np.int64)


class CorpusReader:
    """Reads a corpus once. With `replies`, every document must be a conversation, and says where its replies are."""

    def __init__(self, tokenizer: Tokenizer, files: TextFiles, replies: bool = False) -> None:
        self._tokenizer = tokenizer
        self._file_reader = FileReader(files)
        self._replies = replies
        self._padding = PaddingCount()
        self._silent = SilentConversations()

    def parts(self) -> Iterator[Document]:
        """Every document in order, empty ones too. A long one comes in several parts."""
        raw_documents = self._file_reader.documents()
        if self._replies:
            yield from self._with_replies(raw_documents)
            return

        # Neighbours of one kind are tokenised together.
        for kind, neighbours in groupby(raw_documents, key=lambda document: type(document.content)):
            if kind is Ids:
                yield from in_parts(self._checked_ids(neighbours), from_text=False)
            elif kind is Conversation:
                yield from in_parts(tokenise(self._tokenizer, self._rendered(neighbours)), from_text=False)
            else:
                yield from in_parts(tokenise(self._tokenizer, _named_blocks(neighbours)), from_text=True)

    def report(self, documents: int, tokens: int) -> None:
        """Tells the user what was read. A job calls this once it has accepted the text, so a refusal stays one line."""
        self._file_reader.report(documents, tokens)
        self._padding.warn()
        self._silent.warn()

    def _checked_ids(self, documents: Iterable[RawDocument]) -> Iterator[Stretch]:
        for name, blocks in _named_blocks(documents):
            for block in blocks:
                ids = self._tokenizer.checked(block, name)
                self._padding.add(ids)
                yield Stretch(name, ids, is_last=False)
            yield Stretch(name, NO_IDS, is_last=True)

    def _rendered(self, documents: Iterable[RawDocument]) -> Iterator[tuple[str, list[str]]]:
        for names, conversations in _conversation_batches(documents):
            for name, text in zip(names, render_conversations(self._tokenizer, conversations)):
                yield name, [text]

    def _with_replies(self, documents: Iterable[RawDocument]) -> Iterator[Document]:
        filled = (document for document in documents if document.content is not EMPTY)
        for names, conversations in _conversation_batches(filled):
            for name, conversation, found in zip(names, conversations, find_replies(self._tokenizer, conversations)):
                if not len(found.replies):
                    self._silent.add(conversation)
                yield Document(name, found.ids, from_text=False, replies=found.replies)


def _named_blocks(documents: Iterable[RawDocument]) -> Iterator[tuple[str, Iterable[Any]]]:
    for document in documents:
        assert not isinstance(document.content, Conversation)
        yield document.name, document.content.blocks


def _conversation_batches(documents: Iterable[RawDocument]) -> Iterator[tuple[list[str], list[Conversation]]]:
    names = []
    conversations = []
    characters = 0
    for document in documents:
        if not isinstance(document.content, Conversation):
            raise InputError(
                f"{document.name} is not a conversation, so it has no replies; "
                f"give rows of messages, with {argument('field', 'messages')} if they have text too"
            )
        names.append(document.name)
        conversations.append(document.content)
        characters += sum(len(str(message["content"])) for message in document.content.messages)
        if len(conversations) >= CONVERSATIONS_AT_ONCE or characters >= CHARACTERS_AT_ONCE:
            yield names, conversations
            names = []
            conversations = []
            characters = 0
    if conversations:
        yield names, conversations
