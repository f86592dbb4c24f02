"""The slopes of an MLP's nonlinearity, for the backward pass.

Each nonlinearity is f(x) = x g(x), for a gate g that rises from 0 to 1. So the *secant*, the slope of the line from
zero to f(x), is g(x). The *tangent*, which is the true derivative, is g(x) + x g'(x).
"""

from maslov.core.activations import GELU_POLYNOMIALS
from maslov.core.backend import Array, Backend

# Each smooth gate is (1 + tanh(x P(x^2))) / 2, for a polynomial P whose lowest power comes first here.
GATE_POLYNOMIALS = {**GELU_POLYNOMIALS, "silu": (0.5,)}
SATURATED = 30.0  # beyond this every gate is 0 or 1 in float32, and a high power of x might overflow


def secant(backend: Backend, activation: str, x: Array) -> Array:
    """f(x) / x, on [rows, neurons]."""
    if activation == "relu":
        return backend.xp.sign(x.clip(min=0))
    gate = backend.empty(*x.shape)
    for rows in backend.pieces(*x.shape):
        piece = x[rows].clip(-SATURATED, SATURATED)
        gate[rows] = (1 + backend.xp.tanh(piece * _at_square(GATE_POLYNOMIALS[activation], piece))) / 2
    return gate


def tangent(backend: Backend, activation: str, x: Array) -> Array:
    """f'(x), on [rows, neurons]."""
    slope = secant(backend, activation, x)
    if activation == "relu":
        return slope
    # The derivative of x P(x^2) is another polynomial in x^2.
    inner = tuple((2 * power + 1) * value for power, value in enumerate(GATE_POLYNOMIALS[activation]))
    for rows in backend.pieces(*x.shape):
        piece = x[rows].clip(-SATURATED, SATURATED)
        gate = slope[rows]
        gate_slope = 2 * gate * (1 - gate) * _at_square(inner, piece)
        slope[rows] = gate + piece * gate_slope
    return slope


def _at_square(polynomial: tuple[float, ...], x: Array) -> Array:
    """P(x^2), by Horner's rule."""
    square = x * x
    value: Array = polynomial[-1]
    for coefficient in reversed(polynomial[:-1]):
        value = value * square
        value += coefficient
    return value
