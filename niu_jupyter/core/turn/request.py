"""What a turn asks of the agent."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from ..calls.code import CodeRun

# A retry's key begins with the chosen one and this, so that the chosen key finds the retry too.
RETRY_MARK = ":retry:"
REPAIR_MARK = ":repair"  # ends the key of the turn that corrects an answer


@dataclass(frozen=True, slots=True)
class Tool:
    """The description of one of the user's functions that is sent to the agent."""

    name: str
    description: str
    parameters: dict[str, Any]  # empty for a toolset, whose tools only its agent is told of
    defaults: str = ""  # a digest of what else its results depend on, for the journal alone
    note: str = ""  # follows the prompt, and may change without changing the request

    @property
    def sent_parameters(self) -> dict[str, Any]:
        """The parameters' schema without its nested models' defaults, as one may be an API key.

        `parameters` keeps them, because existing journals identify a tool by a digest of it.
        """
        parameters = deepcopy(self.parameters)
        for model in parameters.get("$defs", {}).values():
            for each in model.get("properties", {}).values():
                each.pop("default", None)
        return parameters


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file sent to the agent, with its content in base64."""

    name: str
    media_type: str
    base64: str = field(repr=False)
    # A row's own file has no content until it is sent. This function then gives the whole file,
    # and `base64` meanwhile holds what tells it from other files.
    read: Any = field(default=None, repr=False, compare=False)

    @property
    def content(self) -> tuple[str, str, str]:
        """All by which a journal knows the file again."""
        return self.name, self.media_type, self.base64

    def whole(self) -> "Attachment":
        """Return the file with its content. Raise UsageError if that cannot be read."""
        loaded: Attachment = self.read() if self.read else self
        return loaded

    @property
    def size(self) -> int:
        return len(self.base64.rstrip("=")) * 3 // 4


@dataclass(frozen=True, slots=True)
class CheckedCall:
    """A call whose arguments fit one of the user's functions."""

    name: str
    given: dict[str, Any]  # the arguments, as the agent wrote them
    values: dict[str, Any]  # what the function gets
    shown: dict[str, Any]  # those values as JSON, for the card and the rules


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool call sends back to the agent: its result or its error."""

    text: str
    failed: bool = False
    shortened: dict[str, str] = field(default_factory=dict)  # for each value, which part is sent
    pictures: tuple[Attachment, ...] = ()
    code_run: CodeRun | None = None
    traceback: str = ""  # for the user alone
    did_not_run: bool = False
    is_unwritten: bool = False  # the value has no text, and `text` says so


@dataclass(frozen=True, slots=True)
class Request:
    """A prompt, and everything that is sent with it."""

    prompt: str
    permission_mode: str | None = None  # None is "manual" wherever there are approvals
    metadata: dict[str, Any] = field(default_factory=dict)
    stream: bool = True
    chosen_key: str | None = None
    random_key: str = field(default_factory=lambda: str(uuid4()))
    tools: tuple[Tool, ...] = ()
    files: tuple[Attachment, ...] = ()
    shape: dict[str, Any] | None = None  # the answer's JSON Schema, unless the prompt has it
    # The last HistorySnapshot of the deferred turn that this request resumes.
    resumes: Any = field(default=None, repr=False)
    resumed_code: tuple[CodeRun, ...] = field(default=(), repr=False)  # which ran in that turn
    values: dict[str, str] = field(default_factory=dict)  # a digest of each {{ }} in its prompt
    row: tuple[str, ...] = ()  # of a batch: digests by which its row is known again
    is_retry: bool = False  # of the turn that last failed or was stopped in its chat
    is_repair: bool = False  # it corrects an answer, so no tool may run
    value_budget: int = 20_000  # characters of one tool's result that go to the model

    @property
    def key(self) -> str:
        """The idempotency key: the one that the user chose, or else a generated one."""
        return self.chosen_key or self.random_key

    @property
    def message(self) -> str:
        """The prompt with the tools' notes. In a tool's description they would spoil a cache."""
        return "\n\n".join([self.prompt, *(tool.note for tool in self.tools if tool.note)])

    def with_new_key(self) -> "Request":
        """Return a copy for a retry, whose new key starts with the chosen key if there is one."""
        chosen = self.chosen_key or self.random_key.rpartition(RETRY_MARK)[0]
        key = f"{chosen}{RETRY_MARK}{uuid4()}" if chosen else str(uuid4())
        return replace(self, chosen_key=None, random_key=key)
