"""What the store proposes after each context, and the route that this gives the model's token.

Each rule lists a capped number of tokens, and the union of the lists is the *candidates*. The store's *prediction* is
the top token of the first rule that fires. The model's token is *retrieved* if it is the prediction, *selected* if it
is another candidate, and *composed* otherwise.
"""

import logging
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from maslov.core.defaults import RULE_SETS
from maslov.core.errors import InputError, argument, require_choice
from maslov.retrieval.copies import copied_lengths
from maslov.retrieval.induction import NO_MATCH, PREDICTING_SPANS, earlier_matches
from maslov.retrieval.keys import TABLES, histories, keys_of
from maslov.retrieval.longest import LongestRule
from maslov.retrieval.matches import Matches
from maslov.retrieval.store import Store
from maslov.retrieval.table import NO_TOKEN
from maslov.text.contexts import Contexts

ROUTES = ("retrieved", "selected", "composed")
RETRIEVED, SELECTED, COMPOSED = range(len(ROUTES))

# Both are in order of precedence. The numbered rules rank their tokens, so only they can give a prediction.
RULES = ("longest", "induction", "quad", "tri", "bi", "grammar", "recent", "closed", "uni")
NUMBERED_RULES = ("longest", "induction", "quad", "tri", "bi", "grammar", "uni")

LARGEST_CAP = 1 << 16
UNRANKED = 0  # ranks count from 1

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class Caps:
    """How many candidates each rule may propose.

    Attributes:
        recent: How many of the context's last tokens are candidates. Only this cap may be 0.
        induction: How many tokens that followed an earlier match of the context's end.
        ngram: How many successors from each of quad, tri, bi, the grammar's two tables, and the rule `longest`.
        uni: How many of the most frequent tokens.

    Example:
        trace = maslov.explain(model, "The capital of France is", caps=maslov.Caps(recent=16, uni=32))
    """

    recent: int = 64
    induction: int = 4
    ngram: int = 8
    uni: int = 128

    def __post_init__(self) -> None:
        for name, cap in asdict(self).items():
            least = 0 if name == "recent" else 1  # a numbered rule's top successor is always a candidate
            if type(cap) is not int or not least <= cap <= LARGEST_CAP:
                raise InputError(f"the cap {name} cannot be {cap!r}; choose from {least} to {LARGEST_CAP}")


DEFAULT_CAPS = Caps()


def check_rules(store: Store | None, rules: str) -> None:
    """Refuse a set of rules that the store cannot serve, and say what it cannot measure."""
    require_choice("set of rules", rules, RULE_SETS)
    if store is None or store.index is not None:
        return
    if rules == "paper":
        if store.can_upgrade:
            log.warning("The match columns are null, since %s.", store.why_no_index())
    elif store.can_upgrade:
        store.require_index(argument("rules", rules))
    else:
        log.warning("The rule longest looks only in the context, since %s.", store.why_no_index())


class Proposals:
    """Every rule's capped list, for a whole batch of decisions at once.

    Attributes:
        lists: The ranked lists of `longest` if it is used, of induction and of each table but uni, by precedence.
            Each is [decisions, at most its cap], padded with NO_TOKEN.
        recent: The context's last tokens, latest first: [decisions, at most its cap], padded with NO_TOKEN.
        frequent: The top of uni, which is the same for every decision: [at most its cap].
        keys: For each table, the contexts' keys in it: [decisions].
        matches: Where induction's matches end: [decisions, spans, depth], padded with NO_MATCH.
        longest: The rule of that name, or None under the paper's rules.
    """

    def __init__(self, store: Store, contexts: Contexts, caps: Caps = DEFAULT_CAPS, rules: str = "paper") -> None:
        self.store = store
        self.contexts = contexts
        self.caps = caps

        history = histories(contexts.tokens)  # [batch, positions]
        depth = min(caps.induction, history.shape[1])
        self.matches = earlier_matches(history, contexts.rows, contexts.columns, depth)
        self.longest = LongestRule(contexts, self.in_corpus, caps.ngram) if rules == "longest" else None
        self.lists = {} if self.longest is None else {"longest": self.longest.listed}
        self.lists["induction"] = self._induction_list()

        deciding_history = history[contexts.rows, contexts.columns]  # [decisions]
        self.keys = {name: keys_of(deciding_history, TABLES[name], store.is_closed) for name in store.tables}
        for name, table in store.tables.items():
            if name != "uni":
                self.lists[name] = table.top(self.keys[name], caps.ngram)

        self.recent = self._recent_tokens()
        self.frequent = store.tables["uni"].successors[: caps.uni].astype(np.int64)

    @cached_property
    def in_corpus(self) -> Matches | None:
        """Each context's longest match in the corpus, or None if the store has no index."""
        return None if self.store.index is None else Matches(self.store.index, self.contexts)

    def _induction_list(self) -> np.ndarray:
        """What followed the matches, the longest first and then the latest: [decisions, at most the cap]."""
        ends = self.matches.reshape(len(self.matches), -1)  # [decisions, spans * depth]
        padding_last = np.argsort(ends == NO_MATCH, axis=1, kind="stable")
        kept_ends = np.take_along_axis(ends, padding_last[:, : self.caps.induction], axis=1)
        return self._tokens_after(kept_ends)

    def _tokens_after(self, ends: np.ndarray) -> np.ndarray:
        """The token after each match, or NO_TOKEN where there is no match. Both arrays are [decisions, matches]."""
        following = self.contexts.tokens[self.contexts.rows[:, None], ends + 1]
        return np.where(ends != NO_MATCH, following, NO_TOKEN)

    def _recent_tokens(self) -> np.ndarray:
        contexts = self.contexts
        width = min(self.caps.recent, contexts.tokens.shape[1])
        columns = contexts.columns[:, None] - np.arange(width)  # [decisions, width], negative before the text starts
        tokens = contexts.tokens[contexts.rows[:, None], np.maximum(columns, 0)]
        return np.where(columns >= 0, tokens, NO_TOKEN)

    def tops(self) -> np.ndarray:
        """Each numbered rule's top successor under each of its keys, by precedence: [decisions, keys]."""
        latest_matches = self.matches[:, :PREDICTING_SPANS, 0]
        tops = {name: listed[:, 0] for name, listed in self.lists.items()}
        tops["induction"] = self._tokens_after(latest_matches)
        uni_top = np.full(len(self.contexts), self.frequent[0])
        return np.column_stack([*tops.values(), uni_top])

    def predictions(self) -> np.ndarray:
        """The store's prediction for each decision: [decisions]."""
        return _first_token(self.tops())

    def candidates(self, decision: int) -> np.ndarray:
        """One decision's candidates, ascending: [candidates]."""
        ranked = [listed[decision] for listed in self.lists.values()]
        union = np.unique(np.concatenate([*ranked, self.recent[decision], self.frequent, self.store.closed]))
        return union[union != NO_TOKEN]

    def candidate_counts(self) -> np.ndarray:
        """How many candidates each decision has: [decisions].

        The frequent tokens and the closed class are candidates everywhere, so they are counted once for the batch.
        Each decision then adds the distinct tokens of its own lists that are not among those.
        """
        store = self.store
        shared_count = len(np.union1d(self.frequent, store.closed))

        own = np.concatenate([*self.lists.values(), self.recent], axis=1)  # [decisions, listed]
        own.sort(axis=1)  # the padding comes first, and repeats lie side by side
        is_distinct = np.diff(own, axis=1, prepend=NO_TOKEN) > 0
        is_shared = store.is_closed[own] | (store.frequency_rank[own] < self.caps.uni)
        return (is_distinct & ~is_shared).sum(axis=1) + shared_count

    def route(self, tokens: np.ndarray) -> dict[str, np.ndarray]:
        """The store's columns for the model's `tokens`. They and every column are [decisions]."""
        frequency_rank = self.store.frequency_rank[tokens]
        listings = self._listings(tokens, frequency_rank)

        # `np.select` takes the first list that holds the token, which is the one with precedence.
        list_numbers = range(len(listings.holds))
        no_list = len(listings.holds)
        holds = list(listings.holds.values())
        first_list = np.select(holds, list_numbers, default=no_list)
        rank = np.select(holds, list(listings.ranks.values()), default=UNRANKED)
        rule_names = [rule_of(name) for name in listings.holds]

        tops = self.tops()
        predictions = _first_token(tops)
        route = np.where(first_list == no_list, COMPOSED, SELECTED)
        route[tokens == predictions] = RETRIEVED

        candidate_counts = self.candidate_counts()
        return {
            "route": np.array(ROUTES, object)[route],
            "store_token_id": predictions,
            "candidates": candidate_counts,
            "rule": np.array([*rule_names, None], object)[first_list],
            "rule_rank": np.ma.masked_equal(rank, UNRANKED),
            "rules_fired": self._rules_fired(),
            "any_rule_top1": (tops == tokens[:, None]).any(axis=1),
            "floor_covered": listings.holds["recent"] | listings.holds["uni"],
            "frequency_covered": frequency_rank < candidate_counts,
        }

    def _listings(self, tokens: np.ndarray, frequency_rank: np.ndarray) -> "_Listings":
        holds: dict[str, np.ndarray] = {}
        ranks: dict[str, np.ndarray | int] = {}
        for name, listed in self.lists.items():
            is_token = listed == tokens[:, None]  # [decisions, listed]
            holds[name] = is_token.any(axis=1)
            ranks[name] = is_token.argmax(axis=1) + 1

        holds["recent"] = (self.recent == tokens[:, None]).any(axis=1)
        ranks["recent"] = UNRANKED
        holds["closed"] = self.store.is_closed[tokens]
        ranks["closed"] = UNRANKED
        holds["uni"] = frequency_rank < self.caps.uni
        ranks["uni"] = frequency_rank.astype(np.int64) + 1  # widened, since an unseen token has the largest int32
        return _Listings(holds, ranks)

    def _rules_fired(self) -> np.ndarray:
        """The names of the numbered rules whose lists are not empty: [decisions] of tuples."""
        fired = np.full(len(self.contexts), 1 << NUMBERED_RULES.index("uni"))  # a bit for each rule; uni always fires
        for name, listed in self.lists.items():
            has_token = listed[:, 0] != NO_TOKEN
            fired |= has_token << NUMBERED_RULES.index(rule_of(name))
        return _RULE_SETS[fired]


@dataclass(frozen=True)
class _Listings:
    """Where the model's tokens stand in each list. Both are by the list's name, in order of precedence."""

    holds: dict[str, np.ndarray]  # [decisions], whether the list holds the token
    ranks: dict[str, np.ndarray | int]  # [decisions], its first place there if so; or UNRANKED for the whole list


def retrieval_columns(contexts: Contexts, proposals: Proposals | None, tokens: np.ndarray) -> dict[str, np.ndarray]:
    """The routes and the match columns for the model's `tokens`, as far as the store gives them: each [decisions]."""
    columns = {"copied_length": copied_lengths(contexts, tokens)}
    if proposals is not None:
        columns |= proposals.route(tokens)
        if proposals.in_corpus is not None:
            columns |= proposals.in_corpus.columns(tokens)
    return columns


def rule_of(list_name: str) -> str:
    """The rule that a list belongs to. The grammar rule has two lists, and each other rule has one of its own name."""
    return TABLES[list_name].rule if list_name in TABLES else list_name


def _first_token(tops: np.ndarray) -> np.ndarray:
    """The first token in each row of [decisions, keys] that is not padding: [decisions]."""
    first_key = (tops != NO_TOKEN).argmax(axis=1)
    return tops[np.arange(len(tops)), first_key]


def _all_rule_sets() -> np.ndarray:
    """Every set of numbered rules as a tuple of names, at the index whose bits are its members: [2 ** rules]."""
    rule_sets = np.empty(1 << len(NUMBERED_RULES), object)
    for members in range(len(rule_sets)):
        rule_sets[members] = tuple(rule for bit, rule in enumerate(NUMBERED_RULES) if members & (1 << bit))
    return rule_sets


_RULE_SETS = _all_rule_sets()  # made once, so that routing builds no tuple for each decision
