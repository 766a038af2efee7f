"""The type that a released pickle names. It stands for one in a user's own module."""

from pydantic import BaseModel


class Total(BaseModel):
    total: int
