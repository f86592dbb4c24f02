"""The slope of an MLP's nonlinearity, for the backward pass.

Each smooth one is f(x) = x g(x), with the gate g(x) = (1 + tanh(u)) / 2 and u = x P(x^2) for a polynomial P. So

    f'(x) = g + x g',   where   g' = 2 g (1 - g) u'
"""

from maslov.core.activations import GATE_POLYNOMIALS
from maslov.core.backend import Array, Backend

SATURATED = 30.0  # beyond this every gate is 0 or 1 in float32, and a high power of x might overflow


def slope(backend: Backend, activation: str, x: Array) -> Array:
    """f'(x), on [rows, neurons]."""
    if activation == "relu":
        return backend.xp.sign(x.clip(min=0))

    polynomial = GATE_POLYNOMIALS[activation]
    of_u_slope = tuple((2 * power + 1) * value for power, value in enumerate(polynomial))  # u' is one in x^2 too
    slopes = backend.empty(*x.shape)
    for rows in backend.pieces(*x.shape):
        piece = x[rows].clip(-SATURATED, SATURATED)
        square = piece * piece
        gate = (1 + backend.xp.tanh(piece * _horner(polynomial, square))) / 2
        gate_slope = 2 * gate * (1 - gate) * _horner(of_u_slope, square)
        slopes[rows] = gate + piece * gate_slope
    return slopes


def _horner(polynomial: tuple[float, ...], x: Array) -> Array:
    value: Array = polynomial[-1]
    for coefficient in reversed(polynomial[:-1]):
        value = value * x
        value += coefficient
    return value
