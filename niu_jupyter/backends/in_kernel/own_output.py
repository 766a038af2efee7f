"""An agent's own type of answer. The answer itself is text, so that a journal can keep it."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any

from pydantic_core import to_json

from ...core.errors import ServiceError
from ...core.text import fenced
from ...data.schema import Schema


class OwnOutput(Schema):
    """An agent's output type. Where it has several types, an answer begins with its type."""

    def __init__(self, types: list[Any]) -> None:
        super().__init__(reduce(or_, types))
        self.may_be_text = str in types
        schemas = [Schema(each) for each in types if each is not str]
        self._by_heading = {f"{each.name}\n\n" if len(types) > 1 else "": each for each in schemas}

    def read(self, answer: str) -> Any:
        for heading, schema in self._by_heading.items():
            if answer.startswith(f"{heading}```"):
                return schema.read(answer.removeprefix(heading))
        return answer if self.may_be_text else super().read(answer)

    def answer_for(self, output: Any, as_said: Iterable[str] = ()) -> str:
        """Return text that `read` turns into the very same output.

        A dump alone will not do: a validator may change a value each time that it is read.
        """
        sources = list(as_said)
        with suppress(ValueError):
            sources.insert(0, dumped(output))
        for source in sources:
            for heading in self._by_heading:
                with suppress(Exception):
                    value = self.read(answer := heading + fenced(source, "json"))
                    if type(value) is type(output) and value == output:
                        return answer
        raise ServiceError(
            "schema_error",
            f"The agent's {type(output).__name__} is not the same once it is read back from JSON.",
            "Keep to fields that JSON holds, and validators that leave a valid value as it is.",
        )


def dumped(output: Any) -> str:
    """Return the output as JSON. Raise ValueError if JSON cannot hold it."""
    return to_json(output, indent=2, round_trip=True).decode()
