"""Runs the README's three examples, and takes its pictures."""

import os
import re
import shutil
from pathlib import Path

from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")
_, CHAT, ANALYSIS, BATCH = re.findall(r"(?s)```python\n(.*?)\n```", README)
ANALYST = """
import json
import pandas as pd
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

CODE = '''mass = penguins.groupby("species").body_mass_g.mean()
mass.plot.barh(figsize=(6, 1.8), xlabel="mean mass (g)", ylabel="");'''

async def script(messages, info):
    if len(messages) == 1:
        yield "I'll take the mean for each species."
        yield {0: DeltaToolCall("python", json.dumps({"code": CODE}))}
    else:
        yield "**Gentoo** are the heaviest, by more than a kilogram."

penguins = pd.read_csv("penguins.csv")
analyst = Agent(FunctionModel(stream_function=script, model_name="scripted"))
%niu use analyst
"""
TICKETS = """
import pandas as pd
from pydantic import BaseModel

class Ticket(BaseModel):
    topic: str
    article: str | None

texts = ["I was charged twice", "My parcel is late", "I forgot my password", "Return a desk"]
tickets = pd.DataFrame({"text": texts})
"""


def run(lab, *cells):
    lab.page.set_viewport_size({"width": 960, "height": 1300})
    lab.create(*cells)
    shutil.copy(ROOT / "notebooks" / "penguins.csv", lab.path.parent)
    lab.run_all()
    return lab.output(len(cells))


def picture(output, name):
    if folder := os.environ.get("NIU_TEST_SCREENSHOTS"):
        output.screenshot(path=Path(folder, f"readme-{name}.png"), animations="disabled")


def test_the_chat(lab):
    output = run(lab, CHAT)
    expect(lab.button("Approve")).to_be_enabled()
    picture(output, "approval")
    lab.click(lab.button("Approve"))
    expect(output).to_contain_text("I have written")


def test_the_analysis(lab):
    output = run(lab, ANALYST, ANALYSIS)
    expect(lab.button("Approve")).to_be_visible(timeout=60_000)
    lab.click(lab.button("Approve"))
    expect(output.locator(".niu-foot")).to_contain_text("made mass", timeout=60_000)
    expect(output.locator("img")).to_have_count(1)
    picture(output, "analysis")


def test_the_batch(lab):
    output = run(lab, TICKETS, BATCH)
    expect(output.get_by_role("cell", name="billing", exact=True)).to_be_visible(timeout=60_000)
    expect(output).to_contain_text("4 of 4 completed")
    picture(output, "batch")
