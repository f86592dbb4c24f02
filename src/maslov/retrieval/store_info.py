"""A description of a store, which results carry."""

from dataclasses import asdict, dataclass
from typing import Any

from maslov.core.json_files import Count
from maslov.retrieval.manifest import StoreKind


@dataclass(frozen=True)
class IndexInfo:
    """A description of a store's index.

    Attributes:
        tokens: How many tokens it has. A borrowed index may have more than the store counted.
        shards: How many shards they are cut into.
        bytes: The size of its files.
        borrowed_from: The folder of an index that the store borrows, or None for its own.
    """

    tokens: Count
    shards: Count
    bytes: Count
    borrowed_from: str | None


@dataclass(frozen=True)
class StoreInfo:
    """A description of a store. Results carry one, to say which store their routes depend on.

    Attributes:
        name: The store's path, or words such as "the starter store".
        kind: "corpus" if it counts a text's next tokens, "captured" if it counts a model's greedy tokens, or
            "fieldrun" if it was read from that tool's store.json.
        tokens: How many tokens its corpus has.
        documents: How many documents its corpus has, apart from empty ones.
        empty_documents: How many documents were skipped because they had no token.
        one_token_documents: How many documents have only one token.
        model: The model that a captured store ran, or None.
        seed: The seed of a store that was captured from samples, or None.
        closed_tokens: How many tokens are in the closed class. It is 0 without the grammar rule.
        keys: How many keys each table has.
        bytes: The size of its arrays on disk.
        fingerprint: A digest of what was counted. Stores with equal fingerprints give equal routes.
        tokenizer_fingerprint: A digest of the vocabulary that its ids refer to.
        index: Its index, which finds matches of any length, or None if it has none.
    """

    name: str
    kind: StoreKind
    tokens: Count
    documents: Count
    empty_documents: Count
    one_token_documents: Count
    model: str | None
    seed: Count | None
    closed_tokens: Count
    keys: dict[str, Count]
    bytes: Count
    fingerprint: str
    tokenizer_fingerprint: str
    index: IndexInfo | None = None

    def __str__(self) -> str:
        if self.kind == "fieldrun":
            return f"{self.name} ({sum(self.keys.values()):,} keys, from fieldrun)"
        counted = "a corpus" if self.kind == "corpus" else "the model's own choices"
        return f"{self.name} ({self.tokens:,} tokens of {counted})"

    def to_json(self) -> dict[str, Any]:
        """The fields as plain JSON values."""
        return asdict(self)
