"""What the built-in agent can do with what is in the prompt: tables, errors and short texts."""

import builtins
import csv
import json
import re
from collections import Counter
from statistics import fmean

from .speaker import Skill, Speaker, table

_TABLE = r"(?ms-i:^```csv\n(.*?)^```)"
_ERROR = r"(?m-i:^(?:\w+\.)*(\w*(?:Error|Exception))(?:: (.*))?$)"
_SHAPE = "\n\nAnswer with one JSON value and nothing else. It must fit this JSON Schema:\n"
_CLASSIFICATION = r'```json\n\{"topic": .*\}\n```'
_HINTS = {
    "KeyError": "Compare the spelling and the letter case with the keys or columns that exist.",
    "NameError": "Check the spelling, and that the cell which defines it has run.",
    "IndexError": "Positions start at 0, so the last one is the length minus 1.",
    "ZeroDivisionError": "Check for zero before you divide.",
    "TypeError": "Look at the `type()` of each value on that line.",
}
HIGHEST_COUNT = 100_000


async def explain(speaker: Speaker, prompt: str) -> None:
    """Explain the last Python error in the prompt, and give a hint for fixing it."""
    kind, detail = re.findall(_ERROR, prompt)[-1]
    meaning = getattr(builtins, kind).__doc__.splitlines()[0] if hasattr(builtins, kind) else ""
    said = f"The cell raised **{kind}**" + (f" with `{detail}`." if detail else ".")
    hint = _HINTS.get(kind, "The last lines of the traceback show where it happened.")
    await speaker.say(f"{said} {meaning}\n\n{hint}")


async def about_table(speaker: Speaker, prompt: str) -> None:
    """Summarise the table in the prompt, or write code that groups it if code is asked for."""
    head, *rows = list(csv.reader(re.findall(_TABLE, prompt)[0].splitlines())) or [[]]
    columns = {name: [row[at] for row in rows if len(row) > at] for at, name in enumerate(head)}
    numbers = {name: found for name, cells in columns.items() if (found := _numbers(cells))}
    words = [name for name in columns if name not in numbers and columns[name]]
    question = re.sub(_TABLE, "", prompt)
    if numbers and words and re.search(r"\bcode\b", question, re.IGNORECASE):
        frame = re.search(r"`(\w+)`", question)
        group, amount = (_first_named(names, question) for names in (words, list(numbers)))
        code = f"{frame[1] if frame else 'df'}.groupby({group!r})[{amount!r}].sum()"
        await speaker.say(f"This adds up {amount} for each {group}:\n\n```python\n{code}\n```")
        return
    summary = [
        (name, f"from {min(found):g} to {max(found):g}, mean {fmean(found):g}")
        for name, found in numbers.items()
    ]
    for name in words:
        counts = Counter(columns[name])
        summary.append((name, f"{len(counts)} distinct, most often {counts.most_common()[0][0]}"))
    await speaker.say(f"I was given {len(rows)} rows.\n\n{table(['Column', 'Values'], summary)}")


async def classify(speaker: Speaker, prompt: str) -> None:
    """Answer in JSON with the topic and the article that best match the prompt's message."""
    message = prompt.partition(_SHAPE)[0].partition(":")[2]
    hits = await speaker.use("search_documents", query=message.strip()[:500])
    topic, article = (
        (hits[0]["file"].rpartition(".")[0], hits[0]["heading"]) if hits else (None, None)
    )
    await _say_json(speaker, {"topic": topic, "article": article})


async def correct(speaker: Speaker, prompt: str) -> None:
    """Repeat the last classification, with "other" for each null field named in the errors."""
    earlier = speaker.turn.earlier
    if not earlier or not re.fullmatch(_CLASSIFICATION, earlier[-1].text):
        await speaker.say("I have no model, so I can only correct a classification.")
        return
    fields = json.loads(earlier[-1].text.splitlines()[1])
    for name, value in fields.items():
        if value is None and f"\n{name}: " in prompt:
            fields[name] = "other"
    await _say_json(speaker, fields)


async def _say_json(speaker: Speaker, fields: dict[str, str | None]) -> None:
    await speaker.say(f"```json\n{json.dumps(fields)}\n```")


async def count(speaker: Speaker, prompt: str) -> None:
    """Count up to the number in the prompt, which gives an answer of any length to stream."""
    last = min(int(re.findall(r"count to (\d{1,9})", prompt.lower())[0]), HIGHEST_COUNT)
    await speaker.say(", ".join(map(str, range(1, last + 1))) + ".")


def _numbers(cells: list[str]) -> list[float]:
    try:
        return [float(cell) for cell in cells if cell]
    except ValueError:
        return []


def _first_named(names: list[str], question: str) -> str:
    asked = question.partition("Types:")[0].lower()
    return next((name for name in names if name.lower() in asked), names[0])


RULES: list[tuple[str, Skill]] = [
    (r"^classify\b[^:\n]{0,200}:", classify),
    (r"^That answer does not fit the schema:\n", correct),
    (_ERROR, explain),
    (_TABLE, about_table),
    (r"\bcount to \d", count),
]
