"""Resolves a JSON schema's references and unions, within a fixed budget of steps."""

from typing import Any
from urllib.parse import unquote

STEPS = 100_000
DEEPEST = 80

Spec = dict[str, Any]


class TooComplex(Exception):
    """The schema refers to itself with no end, or would take too long to follow."""


class SchemaReader:
    """Reads one root schema. All calls share a step budget, and raise TooComplex beyond it."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self._steps = 0

    def spend(self, steps: int, depth: int = 0) -> None:
        """Charge steps to the budget. Raise TooComplex if it runs out or `depth` is too great."""
        self._steps += steps
        if self._steps > STEPS or depth > DEEPEST:
            raise TooComplex

    def included(self, spec: Spec) -> list[Any]:
        """Return the schemas that this one includes through `$ref` and `allOf`."""
        referred = [self._target(spec["$ref"])] if "$ref" in spec else []
        return referred + listed(spec, "allOf")

    def merged(self, spec: Any, depth: int = 0) -> Spec:
        """Merge the schema with those it includes: enough to draw a field, not to validate."""
        spec = spec if isinstance(spec, dict) else {}
        self.spend(1 + len(spec), depth)
        parts = [*(self.merged(each, depth + 1) for each in self.included(spec)), spec]
        whole = {name: value for part in parts for name, value in part.items()}
        whole.pop("$ref", None)
        whole.pop("allOf", None)
        properties = {name: each for part in parts for name, each in named(part).items()}
        required = [name for part in parts for name in listed(part, "required")]
        self.spend(len(properties) + len(required))
        return whole | {"properties": properties, "required": required}

    def shapes(self, spec: Any, depth: int = 0) -> list[Spec]:
        """Return the schema's non-null alternatives, each with a single `type` ("" for any)."""
        whole = self.merged(spec, depth)
        if depth == 0:
            whole.pop("title", None)  # a title names a shape only inside a union
        branches = listed(whole, "anyOf") or listed(whole, "oneOf")
        if branches:
            shared = {k: v for k, v in whole.items() if k not in ("anyOf", "oneOf", "title")}
            return [
                shape
                for branch in branches
                for shape in self.shapes({"allOf": [shared, branch]}, depth + 1)
            ]
        kinds = types_of(whole) or [""]
        self.spend(len(kinds) * len(whole))
        return [whole | {"type": kind} for kind in kinds if kind != "null"]

    def _target(self, reference: Any) -> Any:
        """Return the target of a local `$ref`. External references are never fetched."""
        if not isinstance(reference, str) or reference.partition("/")[0] != "#":
            return {}
        self.spend(1 + len(reference) // 20)
        found = self.root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(found, list):
                self.spend(len(found))
                found = {str(position): each for position, each in enumerate(found)}
            name = step.replace("~1", "/").replace("~0", "~")
            found = found.get(name) if isinstance(found, dict) else None
        return found


def listed(spec: Spec, keyword: str) -> list[Any]:
    """Return the list under a schema's keyword, or [] if it is missing or is not a list."""
    return spec[keyword] if isinstance(spec.get(keyword), list) else []


def named(spec: Spec) -> Spec:
    """Return a schema's `properties`, or {} if they are missing or malformed."""
    return spec["properties"] if isinstance(spec.get("properties"), dict) else {}


def types_of(spec: Spec) -> list[str]:
    """Return a schema's `type` as a list, whether it names one type, several or none."""
    return [kind for kind in listed(spec, "type") or [spec.get("type")] if isinstance(kind, str)]
