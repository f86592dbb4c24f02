"""The matrix-product limit: how fast NumPy multiplies large square float32 matrices, on all the cores."""

import numpy as np

from jobs.timing import Answer, timed


def square(size: int, count: int) -> Answer:
    """`n` counts operations, of which a multiplication and its addition are two."""
    left, right, product = np.random.default_rng(0).standard_normal((3, size, size), np.float32)

    def multiply(times: int) -> None:
        for _ in range(times):
            np.matmul(left, right, out=product)

    multiply(1)
    _, seconds = timed(multiply, count)
    return {"n": 2 * size**3 * count, "seconds": seconds}
