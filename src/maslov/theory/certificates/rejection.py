"""How the checker stops at the first thing in a certificate that is false."""

from maslov.model.model import Model


class Rejection(Exception):
    """The certificate is well formed, but false. The message says how."""


def require(holds: object, fault: str) -> None:
    if not holds:
        raise Rejection(fault)


def require_token(model: Model, token: int) -> None:
    require(0 <= token < model.spec.vocabulary, f"{token!r:.40} is no token of this model")
