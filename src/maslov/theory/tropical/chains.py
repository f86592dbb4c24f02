"""Does reasoning follow a best path? Two chains of assignments are shuffled together, and one is asked for.

A chain's links are its own statements. The best path to the right digit's margin over the other chain's is
scored by the share of them that it visits, beside random paths through the same sublayers.
"""

from dataclasses import dataclass

import numpy as np

from maslov.model.model import Model
from maslov.theory.tropical.path_validation import random_paths
from maslov.theory.tropical.paths import paths

SHOTS, RANDOM_PATHS = 2, 99

Statements = list[tuple[str, bool]]  # each with whether it is a link


@dataclass(frozen=True, eq=False)
class Chains:
    correct: np.ndarray  # [chains], whether the right digit leads the other
    best: np.ndarray  # [chains], the share of links on the best path
    random: np.ndarray  # [chains], the mean of that over random paths

    @property
    def above_chance(self) -> bool:
        from scipy.stats import binomtest

        return bool(binomtest(int(self.correct.sum()), len(self.correct), alternative="greater").pvalue < 0.05)


def _problem(rng: np.random.Generator, hops: int, written_out: bool) -> tuple[Statements, str, str]:
    """Its statements, the right answer and the other."""
    names = rng.permutation(list("abcdefghkmnpqrstuvwxyz"))[: 2 * hops + 2].reshape(2, -1)
    digits = rng.choice(10, 2, replace=False)
    statements = [
        (f" {names[chain, hop]} = {names[chain, hop - 1] if hop else digits[chain]};", bool(chain == 0))
        for hop in range(hops + 1)
        for chain in rng.permutation(2)
    ]
    statements.append((" so", False))
    if written_out:
        statements += [(f" {name} is {digits[0]},", True) for name in names[0, :-1]]
    return [*statements, (f" {names[0, -1]} is", False)], f" {digits[0]}", f" {digits[1]}"


def follow_chains(model: Model, hops: int, written_out: bool, chains: int, seed: int = 0) -> Chains:
    rng, encode = np.random.default_rng(seed), model.tokenizer.encode
    rows = np.empty((chains, 3))
    for chain in range(chains):
        ids, links = list(model.tokenizer.bos), []
        for statements, answer, _ in (_problem(rng, hops, written_out) for _ in range(SHOTS)):
            ids += encode("".join(text for text, _ in statements) + answer + ".\n")
        statements, answer, other = _problem(rng, hops, written_out)
        for text, is_link in statements:
            links += [set(range(len(ids), len(ids) + len(encode(text))))] * is_link
            ids += encode(text)
        *space, right = encode(answer)  # some tokenizers keep the space apart from a digit
        found = paths(model, ids + space, top=1, token=right, against=encode(other)[-1], progress=False)
        best = found.beam[0].links
        visited = [{link.source for link in path} for path in (best, *random_paths(model, best, RANDOM_PATHS, chain))]
        shares = [np.mean([bool(link & positions) for link in links]) for positions in visited]
        rows[chain] = found.margin > 0, shares[0], np.mean(shares[1:])
    return Chains(*rows.T)
