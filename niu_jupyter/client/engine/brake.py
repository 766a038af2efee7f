"""Where released pickles look for a batch's brake."""

from ...engine.brake import Brake

__all__ = ["Brake"]
