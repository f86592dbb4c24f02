"""Write pairs of prompts for two behaviours whose circuits in gpt2 have been published.

    python examples/make_pairs.py indirect-object 64 > names.jsonl
    python examples/make_pairs.py greater-than 64 > years.jsonl

Every name, noun and two-digit year here is one token of gpt2's, so the two prompts of a pair are equally long.
"""

import argparse
import json
import random
from functools import partial

NAMES = ["Mary", "John", "Tom", "James", "Dan", "Martin", "Amy", "Sarah", "Paul", "Kate", "Mark", "Laura", "David"]
PLACES = ["store", "park", "school", "office", "station", "garden", "hospital"]
THINGS = ["drink", "book", "ring", "ball", "key", "letter"]
ERRANDS = [
    "When {first} and {second} went to the {place}, {giver} gave a {thing} to",
    "After {first} and {second} got to the {place}, {giver} handed a {thing} to",
    "While {first} and {second} were at the {place}, {giver} passed a {thing} to",
]
EVENTS = ["war", "voyage", "siege", "journey", "expedition", "dynasty", "famine", "dispute", "marriage"]
SPAN = "The {event} lasted from the year {century}{year:02} to the year {century}"


def indirect_object(generator, with_third_name=False):
    """The answer is the name that was not repeated. The corrupt prompt repeats the other one, or has a third name."""
    receiver, giver = generator.sample(NAMES, 2)
    first, second = generator.sample([receiver, giver], 2)
    errand = generator.choice(ERRANDS)
    words = {"first": first, "second": second, "place": generator.choice(PLACES), "thing": generator.choice(THINGS)}
    corrupt_giver = receiver
    if with_third_name:
        corrupt_giver = generator.choice([name for name in NAMES if name not in (receiver, giver)])
    return {
        "clean": errand.format(giver=giver, **words),
        "corrupt": errand.format(giver=corrupt_giver, **words),
        "answer": f" {receiver}",
        "wrong": f" {giver}",
    }


def greater_than(generator):
    """The answer is a later year, and the wrong one an earlier year. The corrupt prompt begins before both."""
    words = {"event": generator.choice(EVENTS), "century": generator.choice([11, 12, 13, 14, 17])}
    year = generator.choice([year for year in range(21, 80) if year % 10])  # a round year may be a token of its own
    return {
        "clean": SPAN.format(year=year, **words),
        "corrupt": SPAN.format(year=1, **words),
        "answer": f"{year + generator.randint(3, 15)}",
        "wrong": f"{year - generator.randint(3, 10)}",
    }


TASKS = {
    "indirect-object": indirect_object,
    "third-name": partial(indirect_object, with_third_name=True),
    "greater-than": greater_than,
}


def pairs_of(task, count, seed=0):
    generator = random.Random(seed)
    return [TASKS[task](generator) for _ in range(count)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for pair in pairs_of(arguments.task, arguments.count, arguments.seed):
        print(json.dumps(pair))
