"""The user's functions as an agent's tools: their schemas, their arguments and their results."""

import hashlib
import inspect
import json
import re
from collections.abc import Callable, Iterable
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ..core.errors import UsageError, described
from ..core.secrets import masked
from ..core.text import one_line
from ..core.turn.request import Attachment, Tool, ToolResult
from ..runtime import users_loop
from .functions import defaults_of
from .schema import problems_of
from .values import ValueWriter

PictureOf = Callable[[str, Any], Attachment | None]
_NOT_GIVEN = object()


class Functions:
    def __init__(self, tools: Iterable[Any], budget: int, picture_of: PictureOf) -> None:
        self.toolsets: list[Any] = []
        self._budget = budget
        self._picture_of = picture_of
        self._functions: dict[str, tuple[Callable[..., Any], TypeAdapter[Any]]] = {}
        self.offered = tuple(self._add_toolset(t) if is_toolset(t) else self._add(t) for t in tools)

    def _add_toolset(self, toolset: Any) -> Tool:
        self.toolsets.append(toolset)
        name = toolset.id or type(toolset).__name__
        return Tool(name, " ".join(getattr(toolset, "tools", ())), {})

    def _add(self, function: Callable[..., Any]) -> Tool:
        name = getattr(function, "__name__", "")
        if not callable(function) or not re.fullmatch(r"\w{1,64}", name, re.ASCII):
            raise UsageError("A tool must be a function made with def, with a plain ASCII name.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"{name} cannot be a tool: it yields. Make it return its result.")
        if name in self._functions:
            raise UsageError(f"Two tools are called {name}. Rename one.")
        try:
            arguments: TypeAdapter[Any] = TypeAdapter(_stand_in(function))
            parameters = dict(sorted({**arguments.json_schema(), "title": name}.items()))
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            why = one_line(str(error).partition("\n")[0], 160).partition(". Set `arb")[0]
            fix = "Give it named parameters, of types that JSON can carry."
            raise UsageError(f"{name} cannot be a tool: {why.rstrip('.')}. {fix}") from None
        for each in parameters["properties"].values():
            each.pop("default", None)  # it may be a key
        self._functions[name] = function, arguments
        defaults = defaults_of(function)
        digest = hashlib.sha256(masked(repr([name, defaults])).encode()).hexdigest()[:16]
        description = masked(inspect.getdoc(function) or name)
        return Tool(name, description, parameters, digest if defaults else "")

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

    def call(self, name: str, arguments: Any, names: dict[str, Any]) -> ToolResult:
        try:
            result = self._functions[name][0](**self._checked(name, arguments))
            result = users_loop.run(result) if inspect.iscoroutine(result) else result
        except BaseException as error:  # even sys.exit() must not leave the turn waiting
            return ToolResult(ValueWriter(self._budget).clip("error", described(error)), True)
        return self.written(f"{name}()", result)

    def written(self, name: str, value: Any) -> ToolResult:
        writer = ValueWriter(self._budget)
        try:
            try:
                return ToolResult(writer.write(name, value), shortened=writer.shortened)
            except UsageError:
                if not (picture := self._picture_of(name, value)):
                    raise
                return ToolResult("A picture.", pictures=(picture,))
        except Exception as error:
            return ToolResult(f"The call ran, but its result cannot be sent. {error}")

    def _checked(self, name: str, arguments: Any) -> dict[str, Any]:
        valid = self._functions[name][1].validate_json(json.dumps(arguments))
        return {parameter: value for parameter, value in valid.items() if value is not _NOT_GIVEN}


def is_toolset(value: object) -> bool:
    return any(kind.__name__ == "AbstractToolset" for kind in type(value).__mro__)


def _stand_in(function: Callable[..., Any]) -> Any:
    """Return a function with the same parameters, which gives back its arguments and does nothing.

    pydantic checks arguments only by making the call, and the real one has to wait for a decision.
    """

    def arguments(**given: Any) -> dict[str, Any]:
        return given

    signature = inspect.signature(function)
    named = [
        p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    arguments.__annotations__ = {p.name: p.annotation for p in named if p.annotation is not p.empty}
    inner = inspect.unwrap(function)
    known = getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner) or inspect)
    hints = get_type_hints(arguments, known, include_extras=True)
    arguments.__annotations__ = {name: _with_its_words(hint) for name, hint in hints.items()}
    parameters = []
    for each in named:
        if each.kind == each.POSITIONAL_ONLY:
            raise TypeError(f"{each.name} cannot be passed by name")
        default = each.default
        if default is not each.empty and not isinstance(default, FieldInfo):
            default = Field(default_factory=lambda: _NOT_GIVEN)  # Python then fills in its own
        parameters.append(each.replace(kind=each.KEYWORD_ONLY, default=default))
    vars(arguments)["__signature__"] = inspect.Signature(parameters)
    return arguments


def _with_its_words(hint: Any) -> Any:
    """pydantic ignores the text in Annotated[float, "In grams"]."""
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    notes = [n for each in choices if get_origin(each) is Annotated for n in get_args(each)[1:]]
    words = " ".join(note for note in notes if isinstance(note, str))
    return Annotated[hint, Field(description=words)] if words else hint
