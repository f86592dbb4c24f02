"""What the store proposes after each context, and the route that this gives the model's token."""

from dataclasses import asdict, dataclass

import numpy as np

from maslov.core.errors import InputError
from maslov.retrieval.induction import earlier_matches
from maslov.retrieval.keys import TABLES, histories, keys_of
from maslov.retrieval.store import Store
from maslov.text.contexts import Contexts

ROUTES = ("retrieved", "selected", "composed")
NUMBERED_RULES = ("induction", "quad", "tri", "bi", "grammar", "uni")
RULES = ("induction", "quad", "tri", "bi", "grammar", "recent", "closed", "uni")
LARGEST_CAP = 1 << 16


@dataclass(frozen=True)
class Caps:
    """How many candidates each rule may propose."""

    recent: int = 64
    induction: int = 4
    ngram: int = 8  # for each of quad, tri, bi and the grammar's two keys
    uni: int = 128

    def __post_init__(self) -> None:
        for name, cap in asdict(self).items():
            least = 0 if name == "recent" else 1  # a rule's top successor is always a candidate
            if type(cap) is not int or not least <= cap <= LARGEST_CAP:
                raise InputError(f"the cap {name} cannot be {cap!r}; choose from {least} to {LARGEST_CAP}")


DEFAULT_CAPS = Caps()


class Proposals:
    """The capped lists of a batch of contexts. Each list is [decisions, cap], padded with -1."""

    def __init__(self, store: Store, contexts: Contexts, caps: Caps = DEFAULT_CAPS) -> None:
        self.store, self.contexts, self.caps = store, contexts, caps
        tokens, rows, columns = contexts.tokens, contexts.rows, contexts.columns
        history, length = histories(tokens), tokens.shape[1]

        def after(ends: np.ndarray) -> np.ndarray:
            return np.where(ends >= 0, tokens[rows[:, None], np.minimum(ends + 1, length - 1)], -1)

        self.matches = earlier_matches(history, rows, columns, min(caps.induction, length))
        ends = self.matches.reshape(len(rows), -1)
        found_first = np.argsort(ends < 0, 1, kind="stable")[:, : caps.induction]
        self.induction_tops = after(self.matches[:, :2, 0])  # [decisions, 2]; one token is too weak to predict
        self.keys = {name: keys_of(history[rows, columns], TABLES[name], store.is_closed) for name in store.tables}
        self.lists = {"induction": after(np.take_along_axis(ends, found_first, 1))}
        for name, table in store.tables.items():
            if name != "uni":
                self.lists[name] = table.top(self.keys[name], caps.ngram)
        back = columns[:, None] - np.arange(min(caps.recent, length))
        self.recent = np.where(back >= 0, tokens[rows[:, None], np.maximum(back, 0)], -1)
        self.frequent = store.tables["uni"].successors[: caps.uni].astype(np.int64)

    def tops(self) -> np.ndarray:
        """Each numbered rule's top successor under each of its keys, by precedence: [decisions, keys]."""
        tables = [listed[:, 0] for name, listed in self.lists.items() if name != "induction"]
        return np.column_stack([self.induction_tops, *tables, np.full(len(self.recent), self.frequent[0])])

    def predictions(self) -> np.ndarray:
        tops = self.tops()
        return tops[np.arange(len(tops)), (tops >= 0).argmax(1)]

    def candidates(self, decision: int) -> np.ndarray:
        lists = [listed[decision] for listed in (*self.lists.values(), self.recent)]
        union = np.unique(np.concatenate([*lists, self.frequent, self.store.closed]))
        return union[union >= 0]

    def candidate_counts(self) -> np.ndarray:
        store = self.store
        listed = np.sort(np.concatenate([*self.lists.values(), self.recent], 1), 1)
        new = np.diff(listed, axis=1, prepend=-1) > 0
        everywhere = store.is_closed[listed] | (store.frequency_rank[listed] < self.caps.uni)
        return (new & ~everywhere).sum(1) + len(np.union1d(self.frequent, store.closed))

    def route(self, tokens: np.ndarray) -> dict[str, np.ndarray]:
        """The store's columns for the model's `tokens`, each [decisions]."""
        frequency_rank = self.store.frequency_rank[tokens]
        is_recent, is_frequent = (self.recent == tokens[:, None]).any(1), frequency_rank < self.caps.uni
        holders = [
            (rule_of(name), (hits := listed == tokens[:, None]).any(1), hits.argmax(1) + 1)
            for name, listed in self.lists.items()
        ]
        holders += [("recent", is_recent, 0), ("closed", self.store.is_closed[tokens], 0)]
        holders += [("uni", is_frequent, frequency_rank.astype(np.int64) + 1)]
        names, holds, ranks = zip(*holders)
        holder = np.select(holds, range(len(names)), -1)
        rank = np.select(holds, ranks, 0)
        prediction, counts = self.predictions(), self.candidate_counts()
        return {
            "route": np.array(ROUTES, object)[np.where(tokens == prediction, 0, np.where(holder >= 0, 1, 2))],
            "store_token_id": prediction,
            "candidates": counts,
            "rule": np.array([*names, None], object)[holder],
            "rule_rank": np.ma.masked_equal(rank, 0),
            "rules_fired": self._rules_fired(),
            "any_rule_top1": (self.tops() == tokens[:, None]).any(1),
            "floor_covered": is_recent | is_frequent,
            "frequency_covered": frequency_rank < counts,
        }

    def _rules_fired(self) -> np.ndarray:
        bits = np.full(len(self.recent), 1 << NUMBERED_RULES.index("uni"))
        for name, listed in self.lists.items():
            bits |= (listed[:, 0] >= 0) << NUMBERED_RULES.index(rule_of(name))
        return _RULE_SETS[bits]


def rule_of(list_name: str) -> str:
    return TABLES[list_name].rule if list_name in TABLES else list_name


_RULE_SETS = np.fromiter(
    (
        tuple(rule for bit, rule in enumerate(NUMBERED_RULES) if bits >> bit & 1)
        for bits in range(1 << len(NUMBERED_RULES))
    ),
    object,
)
