"""What a journal costs: to open, to play back, and to record. It yields (measure, result) rows."""

import json
import tempfile
from pathlib import Path
from statistics import median

from .rig import Metered

SETUP = """
import time
from niu_jupyter import Chat, ask_many

def play(path, prompts, one_chat):
    chat = Chat(journal=path)
    for prompt in prompts:
        assert (chat if one_chat else Chat(journal=path)).ask(prompt).recorded

def rows_seconds(path, job):
    rows = [{"job": job}] * 1_000
    began = time.perf_counter()
    results = ask_many("{{ job }}", rows=rows, journal=path)
    assert not results.failed
    return time.perf_counter() - began, sum(turn.recorded for turn in results)

def seconds(chat, prompt):
    began = time.perf_counter()
    turn = chat.ask(prompt).raise_for_status()
    assert not turn.recorded
    return time.perf_counter() - began
"""
SHAPES = {
    "distinct": "each in its own chat",
    "identical": "all with one prompt",
    "chat": "all in one chat",
}


def journal():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        real = _real_turn(folder / "one.niu.jsonl")
        for turns in (10_000, 100_000):
            path = _repeated(real, folder / "many.niu.jsonl", turns, "distinct")
            seconds, grown = map(median, zip(*(_opened(path) for _ in range(3)), strict=True))
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            result = f"{seconds:.2f} s of CPU, {grown / 1e6:.0f} MB of memory"
            yield f"Opening a journal of {turns:,} turns ({size})", result
        for shape, words in SHAPES.items():
            few, many = (_played(real, folder, turns, shape) for turns in (1_000, 10_000))
            result = f"{many:.1f} s of CPU, {many / few:.1f} times that of 1,000"
            yield f"Playing 10,000 recorded turns, {words}", result
        yield from _recording(folder / "live.niu.jsonl")


def resuming():
    job = json.dumps({"size": 80, "before": 0.02})
    with tempfile.TemporaryDirectory() as folder:
        times = []
        for recorded in (0, 1_000):  # each in a kernel of its own
            with Metered(SETUP, "Chat().ask('{\"size\": 8}');") as kernel:
                kernel.measure(f"result = rows_seconds({folder!r} + '/rows.niu.jsonl', {job!r})")
                seconds, found = kernel.value("result")
                assert found == recorded
                times.append(seconds)
    result = f"{times[1]:.2f} s, {times[0] / times[1]:.1f} times faster than asking"
    yield "1,000 recorded rows, against a server that answers in 20 ms", result


def as_data():
    with tempfile.TemporaryDirectory() as name:
        path = _repeated(
            _real_turn(Path(name, "a.niu.jsonl")), Path(name, "b.niu.jsonl"), 10_000, "distinct"
        )
        with Metered("import pandas; from niu_jupyter import Journal") as kernel:
            seconds = kernel.measure(f"assert len(Journal({str(path)!r}).turns()) == 10_000")[2]
    yield "`Journal.turns()` on 10,000 turns", f"{seconds:.2f} s of CPU"


def _real_turn(path):
    job = json.dumps({"size": 1_000, "steps": 2})
    with Metered(SETUP, f"Chat(journal={str(path)!r}).ask({job!r}).raise_for_status();"):
        return list(map(json.loads, path.read_bytes().splitlines()))


def _repeated(real, path, turns, shape):
    first, placed, *rest = real
    with path.open("w", encoding="utf-8") as file:
        for n in range(turns):
            chat = "chat-0" if shape == "chat" else f"chat-{n}"
            prompt = "Row" if shape == "identical" else f"Row {n}"
            head = {**first, "request": {**first["request"], "prompt": prompt}}
            if shape == "identical":
                head["nth"] = n
            elif shape == "chat" and n:
                head["above"] = f"{n - 1:016}"
            for record in (head, placed, *rest):
                text = json.dumps({**record, "turn": f"{n:016}"}, separators=(",", ":"))
                print(text.replace(placed["chat"], chat), file=file)
    return path


def _opened(path):
    with Metered(SETUP, f"Chat(journal={str(path.with_name('none'))!r});") as kernel:
        before = kernel.process.memory_info().rss
        _, _, cpu = kernel.measure(f"Chat(journal={str(path)!r});")
        return cpu, kernel.process.memory_info().rss - before


def _played(real, folder, turns, shape):
    path = str(_repeated(real, folder / "many.niu.jsonl", turns, shape))
    prompt = "'Row'" if shape == "identical" else "f'Row {n}'"
    with Metered(SETUP, f"Chat(journal={path!r});") as kernel:
        prompts = f"[{prompt} for n in range({turns})]"
        return kernel.measure(f"play({path!r}, {prompts}, {shape == 'chat'})")[2]


def _recording(path):
    with Metered(SETUP, f"chats = Chat(), Chat(journal={str(path)!r})") as kernel:
        for words, rate, rounds in (("of 0.1 s", 1_000, 60), ("with no wait", 0, 300)):
            job = json.dumps({"size": 400, "rate": rate})
            # In turns, so that a slow spell of the machine falls on both.
            both = f"[seconds(chat, {job!r}) for chat in chats]"
            kernel.measure(f"pairs = [{both} for _ in range({rounds})]")
            pairs = kernel.value("pairs")
            plain = median(without for without, _ in pairs)
            added = median(recorded - without for without, recorded in pairs)
            result = f"{added * 1000:.1f} ms on {plain * 1000:.0f} ms: {added / plain:.1%}"
            yield f"Recording a live turn {words}", result
