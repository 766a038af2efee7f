"""The user's functions as an agent's tools: their schemas, their arguments and their results."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from ..core.errors import UsageError, described
from ..core.secrets import masked
from ..core.text import join_surrogates, one_line
from ..core.turn.request import Tool
from .schema import problems_of
from .values import ValueWriter


class Functions:
    def __init__(self, functions: Iterable[Callable[..., Any]], budget: int) -> None:
        self._budget = budget
        self.toolsets: list[Any] = []
        self._functions: dict[str, tuple[Callable[..., Any], type[BaseModel]]] = {}
        self.offered = tuple(map(self._add, functions))

    def _add(self, function: Callable[..., Any]) -> Tool:
        name = getattr(function, "__name__", "")
        if not callable(function) or not re.fullmatch(r"\w{1,64}", name, re.ASCII):
            raise UsageError("A tool must be a function made with def, with a plain ASCII name.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"{name} cannot be a tool: it yields. Make it return its result.")
        if name in self._functions:
            raise UsageError(f"Two tools are called {name}. Rename one.")
        try:
            model = _arguments_of(name, function)
            parameters = model.model_json_schema()
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            why = one_line(str(error).partition("\n")[0], 160).partition(". Set `arb")[0]
            fix = "Give it named parameters, of types that JSON can carry."
            raise UsageError(f"{name} cannot be a tool: {why.rstrip('.')}. {fix}") from None
        self._functions[name] = function, model
        return Tool(name, masked(inspect.getdoc(function) or name), parameters)

    def problem(self, name: str, arguments: Any) -> str:
        if arguments is None:
            return "The arguments are not one JSON object, so the call was not run."
        try:
            self._checked(name, arguments)
        except ValidationError as error:
            return masked(
                f"The arguments do not fit, so the call was not run.\n{problems_of(error)}"
            )
        except Exception as error:
            return described(error)
        return ""

    def call(self, name: str, arguments: Any) -> tuple[str, bool, dict[str, str]]:
        writer = ValueWriter(self._budget)
        try:
            result = self._functions[name][0](**self._checked(name, arguments))
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except BaseException as error:  # even sys.exit() must not leave the turn waiting
            return _sendable(writer.clip("error", described(error))), True, {}
        try:
            return _sendable(writer.write(f"{name}()", result)), False, writer.shortened
        except Exception as error:
            return _sendable(f"The call ran, but its result cannot be sent. {error}"), False, {}

    def _checked(self, name: str, arguments: Any) -> dict[str, Any]:
        model = self._functions[name][1]
        valid = model.model_validate_json(json.dumps(arguments))
        fields = model.model_fields
        return {str(fields[each].alias): getattr(valid, each) for each in valid.model_fields_set}


def _arguments_of(name: str, function: Callable[..., Any]) -> type[BaseModel]:
    """Build a pydantic model of the parameters. Aliases allow names that pydantic reserves."""
    fields: dict[str, Any] = {}
    for at, each in enumerate(inspect.signature(function, eval_str=True).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        if each.kind == each.POSITIONAL_ONLY:
            raise TypeError(f"{each.name} cannot be passed by name")
        # Keep default values out of the schema: one may be a secret, or not valid JSON.
        optional: dict[str, Any] = {} if each.default is each.empty else {"default_factory": object}
        kind = Any if each.annotation is each.empty else each.annotation
        fields[f"argument_{at}"] = kind, Field(alias=each.name, **optional)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _sendable(text: str) -> str:
    return masked(join_surrogates(text))
