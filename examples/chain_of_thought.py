"""Does reasoning follow a best path? Two chains of assignments are shuffled together, and one is asked for.

    python examples/chain_of_thought.py EleutherAI/pythia-410m

A chain's links are its own statements. The best path to the right digit's margin over the other chain's is
scored by the share of them that it visits, beside random paths through the same sublayers.
"""

import sys

import numpy as np
from scipy.stats import binomtest, ttest_1samp

import maslov

SHOTS = 2


def problem(rng, hops, written_out):
    """Its statements, each with whether it is a link; then the right answer and the other."""
    names = rng.permutation(list("abcdefghkmnpqrstuvwxyz"))[: 2 * hops + 2].reshape(2, -1)
    digits, statements = rng.choice(10, 2, replace=False), []
    for hop in range(hops + 1):
        for chain in rng.permutation(2):
            statements.append(
                (f" {names[chain, hop]} = {names[chain, hop - 1] if hop else digits[chain]};", chain == 0)
            )
    statements.append((" so", False))
    if written_out:
        statements += [(f" {name} is {digits[0]},", True) for name in names[0, :-1]]
    return [*statements, (f" {names[0, -1]} is", False)], f" {digits[0]}", f" {digits[1]}"


def measure(model, hops, written_out, chains=24, seed=0):
    rng, encode, rows = np.random.default_rng(seed), model.tokenizer.encode, []
    for _ in range(chains):
        ids, links = [int(token) for token in model.tokenizer.bos], []
        for statements, answer, _ in (problem(rng, hops, written_out) for _ in range(SHOTS)):
            ids += encode("".join(text for text, _ in statements) + answer + ".\n")
        statements, answer, other = problem(rng, hops, written_out)
        for text, is_link in statements:
            links += [set(range(len(ids), len(ids) + len(encode(text))))] * int(is_link)
            ids += encode(text)
        *space, right = encode(answer)  # some tokenizers keep the space apart from a digit
        found = maslov.paths(model, ids + space, top=1, token=right, against=encode(other)[-1], progress=False)
        best = found.beam[0].links
        visited = [{link.source for link in path} for path in (best, *maslov.random_paths(model, best, 99, len(rows)))]
        shares = [np.mean([bool(link & positions) for link in links]) for positions in visited]
        rows.append((found.margin > 0, shares[0], np.mean(shares[1:])))
    correct, own, random = np.array(rows, float).T
    if binomtest(int(correct.sum()), chains, alternative="greater").pvalue >= 0.05:
        verdict = "untested: the model is at chance"
    else:
        verdict = "above random" if ttest_1samp(own - random, 0, alternative="greater").pvalue < 0.05 else "like random"
    return {"accuracy": correct.mean(), "best": own.mean(), "random": random.mean(), "verdict": verdict}


if __name__ == "__main__":
    model = maslov.load(*sys.argv[1:2])
    print("hops  written out  right of two  links on the best path  on random paths")
    for hops in (1, 2, 3, 4):
        for written_out in (False, True):
            row = measure(model, hops, written_out)
            shares = f"{row['accuracy']:12.0%}  {row['best']:22.0%}  {row['random']:15.0%}"
            print(f"{hops:4}  {'yes' if written_out else 'no':11}  {shares}  {row['verdict']}", flush=True)
