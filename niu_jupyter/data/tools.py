"""The user's functions as an agent's tools: their schemas, their arguments and their results."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import copy_context
from functools import partial
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import Field, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from ..core.errors import Misfit, UsageError, described, own_frames
from ..core.secrets import masked
from ..core.text import one_line
from ..core.turn.request import Attachment, CheckedCall, Tool, ToolResult
from ..runtime import users_loop
from .checking import as_json, validated
from .functions import defaults_of
from .values import ValueWriter

T = TypeVar("T")
PictureOf = Callable[[str, Any], Attachment | None]
_NOT_GIVEN = object()


class Functions:
    """The functions and toolsets that one turn offers."""

    def __init__(self, tools: Iterable[Any], budget: int, picture_of: PictureOf) -> None:
        self.toolsets: list[Any] = []
        self._budget = budget
        self._context = copy_context()
        self._picture_of = picture_of
        self._functions: dict[str, tuple[Callable[..., Any], TypeAdapter[Any]]] = {}
        self.offered = tuple(self._add_toolset(t) if is_toolset(t) else self._add(t) for t in tools)

    @property
    def functions(self) -> dict[str, Any]:
        in_toolsets = {
            name: each for one in self.toolsets for name, each in functions_in(one).items()
        }
        return in_toolsets | {name: function for name, (function, _) in self._functions.items()}

    @property
    def users_names(self) -> Mapping[str, Any]:
        return {}

    @property
    def offered_in_format_1(self) -> tuple[Tool, ...]:
        return self.offered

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
        except SyntaxError:
            raise UsageError(
                f"{name} cannot be a tool: one of its annotations is no type. "
                'Put words beside a type, as in Annotated[str, "the words"].'
            ) from None
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            why = one_line(str(error).partition("\n")[0], 160).partition(". Set `arb")[0]
            fix = "Give it named parameters, of types that JSON can carry."
            raise UsageError(f"{name} cannot be a tool: {why.rstrip('.')}. {fix}") from None
        for each in parameters["properties"].values():
            each.pop("default", None)  # a default may be an API key
        self._functions[name] = function, arguments
        defaults = defaults_of(function)
        digest = hashlib.sha256(masked(repr([name, defaults])).encode()).hexdigest()[:16]
        is_undescribed = isinstance(function, partial) and "__doc__" not in vars(function)
        described_by = _unwrapped(function)[0] if is_undescribed else function
        description = masked(inspect.getdoc(described_by) or name)
        return Tool(name, description, parameters, digest if defaults else "")

    def check(self, name: str, arguments: Any) -> CheckedCall:
        """Validate a call's arguments without running it. Raise Misfit if they do not fit."""
        if arguments is None:
            raise Misfit("The arguments are not one JSON object, so the call was not run.")
        adapter = self._functions[name][1]
        try:
            valid = self._as_the_caller(validated, adapter, arguments)
            values = {
                parameter: list(value) if isinstance(value, Iterator) else value
                for parameter, value in valid.items()
                if value is not _NOT_GIVEN
            }
            aliases = _aliases(adapter)
            shown = {
                key: as_json(values[parameter])
                for key in arguments
                if (parameter := aliases.get(key, key)) in values
            }
        except Misfit as misfit:
            said = f"The arguments do not fit, so the call was not run.\n{misfit}"
            raise Misfit(masked(said)) from None
        except Exception as error:
            raise Misfit(described(error)) from None
        # A number stays as it was written, so that a journal still recognises the same call.
        return CheckedCall(name, arguments, values, _restored(shown, arguments, arguments))

    def edit(self, call: CheckedCall, shown: dict[str, Any]) -> CheckedCall:
        """Validate a call again, after a person has edited the arguments that were shown."""
        # Unedited parts go back to what the agent wrote, so no validator converts them twice.
        return self.check(call.name, _restored(shown, call.shown, call.given))

    def call(self, call: CheckedCall, occasion: Any) -> ToolResult:
        """Run a validated call. An exception becomes a failed result for the agent to read."""

        def run() -> Any:
            result = self._functions[call.name][0](**call.values)
            return users_loop.run(result) if inspect.iscoroutine(result) else result

        try:
            result = self._as_the_caller(run)
        except BaseException as error:  # even sys.exit() must not leave the turn waiting
            said = ValueWriter(self._budget).clip("error", described(error))
            return ToolResult(said, failed=True, traceback=own_frames(error))
        return self.written(f"{call.name}()", result)

    def written(self, name: str, value: Any) -> ToolResult:
        """Return a value as a tool's result: as text, or as a picture if it has no text."""
        writer = ValueWriter(self._budget)
        try:
            try:
                return ToolResult(writer.write(name, value), shortened=writer.shortened)
            except UsageError:
                if not (picture := self._picture_of(name, value)):
                    raise
                return ToolResult("A picture.", pictures=(picture,))
        except Exception as error:
            said = f"The call ran, but its result cannot be sent. {error}"
            return ToolResult(said, is_unwritten=True)

    def _as_the_caller(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function with the context variables of the code that offered the tools."""
        return self._context.copy().run(function, *arguments)


def _aliases(adapter: TypeAdapter[Any]) -> dict[str, str]:
    """Return each parameter's name, by the alias under which the agent knows it."""
    schema: Any = adapter.core_schema
    listed = schema.get("schema", schema)["arguments_schema"]["arguments_schema"]
    aliases = {}
    for parameter in listed:
        alias = parameter.get("alias", [])
        for path in [alias] if isinstance(alias, str) else alias:
            aliases[path if isinstance(path, str) else path[0]] = parameter["name"]
    return aliases


def _restored(value: Any, before: Any, original: Any) -> Any:
    """Return `value`, with each part that is as it was in `before` taken from `original`."""
    versions = (value, before, original)
    if all(isinstance(each, dict) for each in versions):
        return {
            key: _restored(part, before[key], original[key])
            if key in before and key in original
            else part
            for key, part in value.items()
        }
    if all(isinstance(each, list) and len(each) == len(value) for each in versions):
        return list(map(_restored, *versions))
    is_same = value == before and isinstance(value, bool) == isinstance(before, bool)
    return original if is_same else value


def functions_in(toolset: Any) -> dict[str, Any]:
    """Return the Python functions in one of Pydantic AI's toolsets, by name."""
    leaves: list[Any] = []
    toolset.apply(leaves.append)
    listed = (getattr(each, "tools", None) for each in leaves)
    tools = (tool for each in listed if isinstance(each, dict) for tool in each.values())
    return {tool.name: tool.function for tool in tools if hasattr(tool, "function")}


def is_toolset(value: object) -> bool:
    """Return whether the value is a Pydantic AI toolset, without importing that library."""
    return any(kind.__name__ == "AbstractToolset" for kind in type(value).__mro__)


def _stand_in(function: Callable[..., Any]) -> Any:
    """Return a function with the same parameters, which gives back its arguments and does nothing.

    pydantic checks arguments only by making the call, and the real one has to wait for a decision.
    """

    def arguments(**given: Any) -> dict[str, Any]:
        return given

    inner, bound = _unwrapped(function)
    signature = inspect.signature(function)
    named = [
        p
        for p in signature.parameters.values()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in bound
    ]
    arguments.__annotations__ = {p.name: p.annotation for p in named if p.annotation is not p.empty}
    known = getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner) or inspect)
    hints = get_type_hints(arguments, known, include_extras=True)
    arguments.__annotations__ = {name: _with_description(hint) for name, hint in hints.items()}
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


def _unwrapped(function: Callable[..., Any]) -> tuple[Callable[..., Any], set[str]]:
    """Return the function inside any decorators and partials, and the parameters already bound."""
    function = inspect.unwrap(function, stop=lambda each: isinstance(each, partial))
    if not isinstance(function, partial):
        return function, set()
    inner, bound = _unwrapped(function.func)
    by_position = inspect.signature(function.func).bind_partial(*function.args).arguments
    return inner, {*bound, *by_position, *function.keywords}


def _with_description(hint: Any) -> Any:
    """Turn the text in Annotated[float, "In grams"] into a description. pydantic ignores it."""
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    notes = [n for each in choices if get_origin(each) is Annotated for n in get_args(each)[1:]]
    words = " ".join(note for note in notes if isinstance(note, str))
    return Annotated[hint, Field(description=words)] if words else hint
