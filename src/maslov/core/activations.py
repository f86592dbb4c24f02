"""The nonlinearities of an MLP on NumPy. Each works in place, since a new array costs more than the arithmetic."""

import numpy as np

# SiLU and both forms of GELU are x (1 + tanh(x P(x^2))) / 2 for a polynomial P, whose lowest power comes first here.
GATE_POLYNOMIALS = {
    # The erf form. P is a minimax fit that is within 7e-8 everywhere, and several times faster than calling erf.
    "gelu": (
        0.7978844927,
        0.03633391133,
        -3.295474672e-05,
        -5.527794581e-05,
        3.97311378e-06,
        -1.33646904e-07,
        1.809364095e-09,
    ),
    # The tanh form, for which P is sqrt(2 / pi) (1 + 0.044715 x^2) by definition.
    "gelu_tanh": (0.7978845608028654, 0.7978845608028654 * 0.044715),
    "silu": (0.5,),
}


def silu_in_place(x: np.ndarray) -> None:
    """Replace x by x / (1 + exp(-x))."""
    divisor = np.negative(x)
    np.exp(divisor, out=divisor)
    divisor += 1
    x /= divisor


def gelu_in_place(x: np.ndarray, polynomial: tuple[float, ...]) -> None:
    """Replace x by x (1 + tanh(x P(x^2))) / 2, where P is a GELU's entry in `GATE_POLYNOMIALS`."""
    square = x * x

    # P(x^2) by Horner's rule, from the highest power down.
    gate = square * polynomial[-1]
    for coefficient in reversed(polynomial[1:-1]):
        gate += coefficient
        gate *= square
    gate += polynomial[0]

    gate *= x
    np.tanh(gate, out=gate)
    gate += 1
    x *= 0.5
    x *= gate
