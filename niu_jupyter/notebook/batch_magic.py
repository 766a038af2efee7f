"""Runs a `%%niuchat --each` cell as a batch."""

from typing import Any

from ..api.batches.asking import BatchSpec
from ..api.batches.prompts import row_prompts, split_files
from ..api.options import arguments
from ..api.options.checked import CONCURRENCY, Limits
from ..api.options.destination import Destination
from ..api.results import run
from ..core.errors import Stopped, TurnError, UsageError, described
from ..core.secrets import masked
from ..core.text import counted, one_line, printable
from ..core.turn import effects
from ..engine.batches.batch import Batch
from ..frontends import choice
from ..view.words import wording
from . import from_flags
from .flags import Flags, number
from .session import Session

PROMPTS_SHOWN = 3
LONGEST_NUMBER = 18
_FOR_ONE_TURN = ("--chat", "--key", "--code", "--raw", "--cells")


def ask_each(session: Session, template: str, flags: Flags) -> None:
    """Ask the prompt `template` once for each row, and bind the results to the `-o` variable.

    Raise TurnError if the batch is cut short, so that Run All stops.
    """
    if misplaced := [name for name in _FOR_ONE_TURN if name in flags]:
        raise UsageError(f"{misplaced[0]} is for one turn, and --each asks many. Remove one.")
    if "--output" not in flags and "--dry-run" not in flags:
        raise UsageError("--each needs a variable for its answers. Add: -o results")
    session.check_output(flags)
    variables = session.shell.user_ns
    rows = _rows(flags["--each"], variables)
    shared_files, own_files = split_files(flags.get("--attach"))
    options = from_flags.options(session, template, flags | {"--attach": shared_files})
    limits = {
        "concurrency": _number(flags, "--concurrency", 1) or CONCURRENCY,
        "max_failures": _number(flags, "--max-failures", 0),
        "max_tokens": _number(flags, "--max-tokens", 1),
        "max_cost": arguments.amount("--max-cost", number(flags, "--max-cost")),
        **{name: number(flags, f"--{name}") for name in ("rpm", "tpm", "timeout")},
    }
    plain = session.plain(flags)
    # With nobody there the notebook is saved as soon as its cells end, so this one waits.
    waits = not ("--background" in flags and choice.is_attended(plain, waits=False))
    prompts = row_prompts(template, rows, own_files, variables)
    job = BatchSpec(prompts, options, Limits.of(limits), plain, "--unique" in flags, waits)
    destination = session.destination(flags)
    if "--dry-run" in flags:
        _show_prompts(job, destination)
        return
    results, batch = job.plan(destination, rows)
    batch.name = flags["--output"]
    session.bind(flags, results)
    session.last_batch = results
    if not results:
        print("There are no rows, so nothing was sent.")
        return
    run(batch, plain, waits)
    if waits and (batch.stopping or batch.not_sent):  # later cells must not take them for whole
        raise (Stopped if batch.stopping else TurnError)(_cut_short(batch, flags["--output"]))


def _cut_short(batch: Batch, name: str) -> str:
    advice = f"The batch was cut short. {name}.retry() goes on with it."
    stopped = [each.state for each in batch.records if each.state.status == "cancelled"]
    if midway := sum(not effects.safe_to_retry(state) for state in stopped):
        advice += (
            f" It leaves out {counted(midway, 'row')} stopped midway, which may have had effects:"
            f" check {name}.failed, then {name}.retry(force=True) asks all of those again."
        )
    return advice


def _number(flags: Flags, name: str, least: int) -> int | None:
    if name not in flags:
        return None
    digits = flags[name].replace("_", "")
    if not digits.isdecimal() or len(digits) > LONGEST_NUMBER or int(digits) < least:
        given = one_line(flags[name], 40)
        raise UsageError(f"{name} needs a whole number, {least} or more, not {given!r}.")
    return int(digits)


def _rows(typed: str, variables: dict[str, Any]) -> Any:
    """Return what `--each` names. Unlike {{ }}, it may have calls, as a flag is not pasted text."""
    if "(" not in typed:
        return from_flags.value({"--each": typed}, "--each", variables)
    try:
        rows = eval(typed, variables)
    except Exception as error:
        why = one_line(described(error), 200)
        raise UsageError(f"Nothing was sent, because --each failed. {why}.") from None
    return from_flags.value({"--each": "rows"}, "--each", {"rows": rows})


def _show_prompts(job: BatchSpec, destination: Destination) -> None:
    destination.connection.learn_keys()
    backend = destination.connection.backend
    server = backend.profile.title
    schema = job.options.schema
    is_asked_in_words = schema and not backend.takes_shape(schema.json_schema)
    blocks = [f"Nothing was sent. {counted(len(job.row_prompts), 'prompt')} would go to {server}."]
    blocks += filter(None, ["\n".join(wording.extras(job.options.request))])
    for each in job.row_prompts[:PROMPTS_SHOWN]:
        prompt = schema.asking(each.prompt) if schema and is_asked_in_words else each.prompt
        files = "".join(f" + {file.name}" for file in each.files)
        blocks.append(f"── {each.name}{files}\n{prompt}")
    if (more := len(job.row_prompts) - PROMPTS_SHOWN) > 0:
        blocks.append(f"── and {more:,} more")
    print(printable(masked("\n\n".join(blocks))))
