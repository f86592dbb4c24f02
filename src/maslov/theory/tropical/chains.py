"""Does reasoning follow a best path? Two chains of assignments are shuffled together, and one is asked for.

    one hop:       k = 7; b = 2; t = b; e = k; so e is
    written out:   k = 7; b = 2; t = b; e = k; so k is 7, e is

A chain's *links* are its own statements: here `k = 7;`, `e = k;` and `k is 7,`. The best path to the right digit's
margin over the other chain's is scored by the share of those that it visits, beside random paths through the same
sublayers.
"""

from dataclasses import dataclass

import numpy as np

from maslov.model.model import Model
from maslov.text.tokenizer import Tokenizer
from maslov.theory.tropical.link import Links
from maslov.theory.tropical.path_validation import random_paths
from maslov.theory.tropical.paths import paths

WORKED_EXAMPLES = 2  # solved problems that come before the one that is asked
RANDOM_PATHS = 99
SIGNIFICANCE = 0.05
VARIABLE_NAMES = "abcdefghkmnpqrstuvwxyz"

# The two chains of a problem.
ASKED = 0
OTHER = 1


@dataclass(frozen=True, eq=False)
class Chains:
    """How a model does on chains of assignments. Each array is [chains], with one entry for each problem.

    Attributes:
        correct: 1 where the right digit leads the other chain's, and otherwise 0.
        best: The share of the asked chain's statements that the beam search's best path visits.
        random: The mean of that share over random paths through the same sublayers.
    """

    correct: np.ndarray
    best: np.ndarray
    random: np.ndarray

    @property
    def above_chance(self) -> bool:
        """Whether the model is right more than half of the time, by a one-sided binomial test at the 5% level."""
        from scipy.stats import binomtest

        test = binomtest(int(self.correct.sum()), len(self.correct), alternative="greater")
        return bool(test.pvalue < SIGNIFICANCE)


@dataclass(frozen=True)
class _Statement:
    text: str
    is_link: bool  # whether it belongs to the chain that is asked for


@dataclass(frozen=True)
class _Problem:
    statements: list[_Statement]  # the last is the question
    right_answer: str
    other_answer: str  # the other chain's digit

    @property
    def solved_text(self) -> str:
        question = "".join(statement.text for statement in self.statements)
        return f"{question}{self.right_answer}.\n"


@dataclass(frozen=True)
class _EncodedProblem:
    ids: list[int]  # the worked examples, and then the problem up to its answer's digit
    link_positions: list[set[int]]  # for each link of the chain, the places of its tokens in `ids`
    right_id: int
    other_id: int

    def share_of_links_on(self, path: Links) -> float:
        """The share of the chain's links from which the path reads at least one token."""
        visited = {link.source for link in path}
        is_visited = [not visited.isdisjoint(positions) for positions in self.link_positions]
        return sum(is_visited) / len(is_visited)


def follow_chains(model: Model, hops: int, written_out: bool, chains: int, seed: int = 0) -> Chains:
    """Set a model problems that take several steps, and see whether its best path visits those steps.

    Args:
        model: From `maslov.load`.
        hops: How many times a chain's digit is passed on from one variable to the next.
        written_out: Whether the prompt gives the value of each earlier variable, as a chain of thought would.
        chains: How many problems to set.
        seed: For drawing the problems.

    Returns:
        For each problem, whether the model is right, and how much of the chain the best and the random paths visit.

    Example:
        from maslov.tropical.chains import follow_chains

        found = follow_chains(model, hops=2, written_out=False, chains=24)
        found.best.mean() - found.random.mean()
    """
    rng = np.random.default_rng(seed)
    correct = np.empty(chains)
    best_shares = np.empty(chains)
    random_shares = np.empty(chains)
    for number in range(chains):
        examples = [_draw_problem(rng, hops, written_out) for _ in range(WORKED_EXAMPLES)]
        problem = _encode(model.tokenizer, examples, _draw_problem(rng, hops, written_out))

        found = paths(model, problem.ids, top=1, token=problem.right_id, against=problem.other_id, progress=False)
        best_path = found.beam[0].links
        controls = random_paths(model, best_path, RANDOM_PATHS, seed=number)

        correct[number] = found.margin > 0
        best_shares[number] = problem.share_of_links_on(best_path)
        random_shares[number] = np.mean([problem.share_of_links_on(control) for control in controls])
    return Chains(correct=correct, best=best_shares, random=random_shares)


def _draw_problem(rng: np.random.Generator, hops: int, written_out: bool) -> _Problem:
    length = hops + 1  # variables in a chain
    names = rng.permutation(list(VARIABLE_NAMES))[: 2 * length].reshape(2, -1)  # [2, length]
    digits = rng.choice(10, size=2, replace=False)

    statements = []
    for hop in range(length):
        for chain in rng.permutation([ASKED, OTHER]).tolist():
            value = digits[chain] if hop == 0 else names[chain, hop - 1]
            statements.append(_Statement(f" {names[chain, hop]} = {value};", is_link=chain == ASKED))

    statements.append(_Statement(" so", is_link=False))
    if written_out:
        for name in names[ASKED, :-1]:
            statements.append(_Statement(f" {name} is {digits[ASKED]},", is_link=True))
    statements.append(_Statement(f" {names[ASKED, -1]} is", is_link=False))
    return _Problem(statements, right_answer=f" {digits[ASKED]}", other_answer=f" {digits[OTHER]}")


def _encode(tokenizer: Tokenizer, examples: list[_Problem], problem: _Problem) -> _EncodedProblem:
    ids = list(tokenizer.bos)
    for example in examples:
        ids += tokenizer.encode(example.solved_text)

    link_positions = []
    for statement in problem.statements:
        start = len(ids)
        ids += tokenizer.encode(statement.text)
        if statement.is_link:
            link_positions.append(set(range(start, len(ids))))

    # Some tokenizers keep the space apart from a digit. That space then ends the prompt.
    *space, right_id = tokenizer.encode(problem.right_answer)
    other_id = tokenizer.encode(problem.other_answer)[-1]
    return _EncodedProblem(ids=ids + space, link_positions=link_positions, right_id=right_id, other_id=other_id)
