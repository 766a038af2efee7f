"""A small local server that speaks both protocols. It shares no parsing code with the client."""

from .server import Sandbox

__all__ = ["Sandbox"]
