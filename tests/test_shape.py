"""What holds of the package's own shape, beyond the layers that import-linter checks."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import niu_jupyter
from niu_jupyter.sandbox import Sandbox

ROOT = Path(niu_jupyter.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path
    for path in ROOT.rglob("*.py")
}
NAME_EACH_OTHER = {f"niu_jupyter.api.{name}" for name in ("chat", "turn", "action")}


def tree(module):
    return ast.parse(FILES[module].read_text(encoding="utf-8"))


def imported_by(module):
    for node in ast.walk(tree(module)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                choices = (f"{base}.{alias.name}", f"{base}.{alias.name}.__init__", base)
                yield next((each for each in choices if each in FILES), f"{base}.__init__")


def test_no_imports_go_in_a_circle_not_even_for_types():
    graph = {
        module: set(imported_by(module)) - (NAME_EACH_OTHER if module in NAME_EACH_OTHER else set())
        for module in FILES
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_only_backends_and_the_config_name_a_protocol():
    elsewhere = [m for m in FILES if not re.search(r"\.(backends|dialects|config)\.", m)]
    naming = re.compile(r"\b(sse|ndjson|niucore)\b", re.IGNORECASE)
    assert [m for m in elsewhere if naming.search(FILES[m].read_text(encoding="utf-8"))] == []


def test_only_the_fold_assigns_to_a_turns_state():
    targets = (
        (module, ast.unparse(node.value))
        for module in FILES
        if not re.search(r"\.(markdown|answers|sandbox|code)\.|core\.turn\.state$", module)
        for node in ast.walk(tree(module))
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
    )
    assert [each for each in targets if re.search(r"(\b|_)(state|asking)\b", each[1])] == []


def test_every_public_name_has_a_docstring():
    public = [*(getattr(niu_jupyter, name) for name in niu_jupyter.__all__), Sandbox]
    classes = (niu_jupyter.Chat, niu_jupyter.Turn, niu_jupyter.Action, Sandbox)
    public += [value for kind in classes for name, value in vars(kind).items() if name[0] != "_"]
    assert [each for each in public if len(each.__doc__ or "") < 25] == []


def test_a_class_name_has_one_meaning():
    nodes = (node for module in FILES for node in tree(module).body)
    names = Counter(n.name for n in nodes if isinstance(n, ast.ClassDef) and n.name[0] != "_")
    assert [name for name, count in names.items() if count > 1] == []
