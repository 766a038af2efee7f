"""A batch's prompts, each with its row's own files."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core.digests import digest_of
from ...core.errors import UsageError
from ...core.secrets import masked
from ...core.turn.events import Notice
from ...core.turn.request import Attachment, Request
from ...data import DEFAULT_BUDGET
from ...data.expressions import PLACEHOLDER
from ...frontends import ipython
from ...runtime.interrupts import uninterrupted
from ...runtime.paths import typed_path
from ..options import arguments

if TYPE_CHECKING:
    from ...data.rows import Source


class RowPrompt(NamedTuple):
    """One row's prompt, with the name of the row and any notices from filling it in."""

    name: str
    prompt: str
    source: "Source | None" = None  # unless the prompt was given whole
    notices: tuple[Notice, ...] = ()
    files: tuple[Attachment, ...] = ()  # with no content yet

    def with_its_row(self, request: Request, has_no_effects: bool) -> Request:
        """Return the request with the digests by which a journal knows a repeat of this row."""
        if has_no_effects or not self.source:
            return replace(request, row=(digest_of(self.prompt),))
        row, values = self.source.digests()
        return replace(request, row=row, values=values)


def split_files(files: object) -> tuple[list[Any], list[str]]:
    """Return the files that all rows share, and the templates for each row's own."""
    given = files if isinstance(files, list | tuple) else [] if files is None else [files]
    templates = [each for each in given if isinstance(each, str) and PLACEHOLDER.search(each)]
    return [each for each in given if not (isinstance(each, str) and each in templates)], templates


def row_prompts(
    prompts: object, rows: object, files: list[str], variables: Mapping[str, Any] | None = None
) -> list[RowPrompt]:
    """Return a batch's prompts: those in a list, or a template filled in from each row."""
    if rows is None:
        if files:
            raise UsageError("A file's name has {{ }}, which only rows can fill in. Give rows=.")
        listed = enumerate(arguments.prompts(prompts))
        return [RowPrompt(f"prompt {at}", prompt) for at, prompt in listed]
    if not isinstance(prompts, str):
        raise UsageError("With rows, give one template for all, such as 'Classify: {{ text }}'.")
    with uninterrupted():
        from ...data.rows import Template

    template = Template(prompts, files, ipython.value_budget() or DEFAULT_BUDGET, variables or {})
    return [
        RowPrompt(
            name,
            prompt,
            source,
            (Notice("shortened", "shortened", {"kept": cut}),) if cut else (),
            tuple(_unread(name, *each) for each in own),
        )
        for name, prompt, source, cut, own in template.filled_from(rows)
    ]


def with_digests(files: tuple[Attachment, ...]) -> tuple[Attachment, ...]:
    """Return a row's files known by their content, so that a changed one is asked anew."""
    known = []
    for file in files:
        digest = _digest(file.whole())
        known.append(replace(file, base64=digest, read=partial(_unchanged, file, digest)))
    return tuple(known)


def _unread(row: str, name: str, value: Any) -> Attachment:
    from ..options import attachments

    if not isinstance(value, str | Path):
        return Attachment(name, "", "", partial(attachments.of_a_cell, name, value))
    path = typed_path(value).absolute()  # the folder may change while the batch runs
    if not path.is_file():
        raise UsageError(
            f"Nothing was sent, because {row} names {masked(str(value))}, which is not a file."
        )
    return Attachment(path.name, "", "", partial(attachments.of_file, path))


def _digest(file: Attachment) -> str:
    return hashlib.sha256(file.base64.encode()).hexdigest()[:32]


def _unchanged(file: Attachment, digest: str) -> Attachment:
    if _digest(whole := file.whole()) != digest:
        raise UsageError(f"{file.name} has changed since the batch began. Run the batch again.")
    return whole
