"""Where released pickles look for a batch's brake."""

from ...engine.batches.brake import Brake

__all__ = ["Brake"]
