"""A max-plus product, for its peak memory."""

import numpy as np

from maslov.algebra import tropical_product


def product(size: int) -> None:
    left, right = np.random.default_rng(0).standard_normal((2, size, size))
    tropical_product(left, right)
