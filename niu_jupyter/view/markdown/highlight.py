"""Highlights code, with limits so that a hostile block cannot make it slow."""

from functools import cache
from html import escape

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import (
    Comment,
    Generic,
    Keyword,
    Name,
    Number,
    Operator,
    String,
    _TokenType,
    is_token_subtype,
)

# Lexers are regular expressions that can backtrack, so only widely used ones get a server's text.
_LANGUAGES = {
    *("bash", "sh", "shell", "zsh", "powershell", "c", "cpp", "c++", "csharp", "css", "diff"),
    *("docker", "dockerfile", "go", "html", "xml", "ini", "toml", "yaml", "json", "java"),
    *("javascript", "js", "typescript", "ts", "julia", "kotlin", "latex", "tex", "php"),
    *("python", "py", "python3", "r", "ruby", "rust", "scala", "sql", "postgresql", "swift"),
}
_CLASSES = (
    (Comment, "hl-c"),
    (Keyword, "hl-k"),
    (Operator.Word, "hl-k"),
    (Name.Tag, "hl-k"),
    (String, "hl-s"),
    (Generic.Deleted, "hl-s"),
    (Number, "hl-n"),
    (Generic.Inserted, "hl-n"),
    (Name.Function, "hl-f"),
    (Name.Class, "hl-f"),
    (Name.Builtin, "hl-b"),
)
LONGEST_LINE = 400
LINES_AT_ONCE = 200


def effort(code: str) -> int:
    """Estimate highlighting cost, in characters. Some lexers are quadratic in line length."""
    return sum(len(line) * max(1, len(line) // 60) for line in code.splitlines())


def highlighted(code: str, language: str) -> str:
    """Return code as highlighted HTML, or only escaped if its language or line length is risky."""
    lines = code.splitlines(keepends=True)
    if language not in _LANGUAGES or any(len(line) > LONGEST_LINE for line in lines):
        return escape(code, quote=False)
    html = []
    for start in range(0, len(lines), LINES_AT_ONCE):
        part = "".join(lines[start : start + LINES_AT_ONCE])
        for kind, text in _lexer(language).get_tokens(part):
            css = _css(kind)
            text = escape(text, quote=False)
            html.append(f'<span class="{css}">{text}</span>' if css else text)
    return "".join(html)


@cache
def _lexer(language: str) -> Lexer:
    lexer = get_lexer_by_name(language, stripnl=False, ensurenl=False)
    lexer.add_filter("tokenmerge")
    return lexer


@cache
def _css(kind: _TokenType) -> str:
    return next((css for family, css in _CLASSES if is_token_subtype(kind, family)), "")
