"""A recorded answer stands only while all that its turn read from the notebook is the same."""

import json
import sys

import pytest

from niu_jupyter.data import reading
from tests.support.notebook import Notebook
from tests.support.scripted import shown

IMPORTS = """
import numpy as np, pandas as pd, polars as pl
from dataclasses import dataclass
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from niu_jupyter import Chat, ask_many
on_model = dict(model="m", base_url=url)
model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="unused"))
"""
GRAPH = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
llm = ChatOpenAI(model="m", base_url=url, api_key="unused")
"""


def calling(name, **arguments):
    return repr(f"call {json.dumps([[name, arguments]])}")


TAX = f"Chat(**on_model).ask({calling('tax')}, tools=[tax], read_only='tax')"
OWN_TAX = f"Chat(agent=agent).ask({calling('tax')})"
OWN_GRAPH = "Chat(agent=agent, agent_version='1').ask('Hi')"
SUM = calling("python", code="print(sales['n'].sum())")
CODE = f"Chat(**on_model).ask({SUM}, python=True, allow='python')"
NAMED = CODE.replace("python=True", "python={'sales': sales}")
# Each is the cell that sets it up, with VALUE where the edit goes, and the cell that asks.
CASES = {
    "a tool's body": ("def tax():\n    return VALUE", TAX),
    "a dict that a tool reads": ("rates = {'es': VALUE}\ndef tax():\n    return rates['es']", TAX),
    "a function that a tool calls": (
        "def rate():\n    return VALUE\ndef tax():\n    return rate()",
        TAX,
    ),
    "a closure": (
        "def make(rate):\n    def tax():\n        return rate\n    return tax\ntax = make(VALUE)",
        TAX,
    ),
    "a method's object": (
        "@dataclass\nclass Shop:\n    rate: int\n    def tax(self):\n        return self.rate\n"
        "tax = Shop(VALUE).tax",
        TAX,
    ),
    "an agent's own tool": (
        "agent = Agent(model)\n@agent.tool_plain\ndef tax():\n    return VALUE",
        OWN_TAX,
    ),
    "a variable in instructions": (
        "rule = 'Refund VALUE'\nagent = Agent(model)\n@agent.instructions\n"
        "def rules():\n    return rule",
        "Chat(agent=agent).ask('Hi')",
    ),
    "deps": ("agent = Agent(model)", "Chat(agent=agent, deps={'n': VALUE}).ask('Hi')"),
    "a graph's system prompt": (
        f"{GRAPH}agent = create_agent(llm, system_prompt='Refund VALUE')",
        OWN_GRAPH,
    ),
    "a graph's tool": (
        f"{GRAPH}def tax():\n    'Tax.'\n    return VALUE\nagent = create_agent(llm, [tax])",
        OWN_TAX.replace("agent=agent", "agent=agent, agent_version='1'"),
    ),
    "a frame that only the code names": ("sales = pd.DataFrame({'n': [VALUE]})", CODE),
    "the same in a batch": (
        "sales = pd.DataFrame({'n': [VALUE]})",
        f"ask_many([{SUM}], python=True, allow='python', **on_model)[0]",
    ),
    "the middle of an embedding": (
        "e = np.zeros(3000)\ne[1500] = VALUE\nsales = pd.DataFrame({'n': [1], 'e': [e]})",
        NAMED,
    ),
    "late columns that were swapped": (
        "names = [f'c{i}' for i in range(300)]\nnames[VALUE + 200], names[290] = 'n', 'x'\n"
        "sales = pd.DataFrame([range(300)], columns=names)",
        NAMED,
    ),
    "a lazy frame": (
        "lazy = pl.LazyFrame({'n': [15]}).filter(pl.col('n') > VALUE)\n"
        "def tax():\n    return len(lazy.collect())",
        TAX,
    ),
    "a function in a dict": (
        "def es():\n    return VALUE\nrates = {'es': es}\ndef tax():\n    return rates['es']()",
        TAX,
    ),
    "a graph's dynamic prompt": (
        f"{GRAPH}from langchain.agents.middleware import dynamic_prompt\nrule = 'Refund VALUE'\n"
        "@dynamic_prompt\ndef rules(request):\n    return rule\n"
        "agent = create_agent(llm, middleware=[rules])",
        OWN_GRAPH,
    ),
    "a graph's middleware object": (
        f"{GRAPH}from langchain.agents.middleware import AgentMiddleware\n"
        "class Own(AgentMiddleware):\n    def before_model(self, state, runtime):\n"
        "        self.limit\nown = Own()\nown.limit = VALUE\n"
        "agent = create_agent(llm, middleware=[own])",
        OWN_GRAPH,
    ),
    "a chain that a node calls": (
        f"{GRAPH}from langchain_core.prompts import ChatPromptTemplate\n"
        "from langgraph.graph import START, MessagesState, StateGraph\n"
        "chain = ChatPromptTemplate([('user', 'Refund VALUE')]) | llm\n"
        "def ask(state):\n    return {'messages': [chain.invoke({})]}\n"
        "agent = StateGraph(MessagesState).add_node(ask).add_edge(START, 'ask').compile()",
        OWN_GRAPH,
    ),
    "an agent that a tool asks": (
        "helper = Agent(model, instructions='Refund VALUE')\n"
        "async def tax():\n    return (await helper.run('Hi')).output",
        TAX,
    ),
    "a variable in a tool's query": (
        "least = VALUE\nsales = pd.DataFrame({'n': [15]})\n"
        "def tax():\n    return len(sales.query('n > @least'))",
        TAX,
    ),
    "a cached property": (
        "from functools import cached_property\nclass Shop:\n    @cached_property\n"
        "    def rate(self):\n        return VALUE\nshop = Shop()\n"
        "def tax():\n    return shop.rate",
        TAX,
    ),
    "a cached property that the user has set": (
        "from functools import cached_property\nclass Shop:\n    @cached_property\n"
        "    def rate(self):\n        return 0\nshop = Shop()\nshop.rate = VALUE\n"
        "def tax():\n    return shop.rate",
        TAX,
    ),
    "the second of two objects with one attribute": (
        "class Shop:\n    def __init__(self, n):\n        self.n = n\n"
        "    def rate(self):\n        return self.n\n"
        "first, second = Shop(1).rate, Shop(VALUE).rate\n"
        "def tax():\n    return first() + second()",
        TAX,
    ),
    "an environment variable": (
        "import os\nos.environ['TAX_RATE'] = 'VALUE'\ndef tax():\n    return os.getenv('TAX_RATE')",
        TAX,
    ),
    "a parsed config": (
        "from configparser import ConfigParser\nconfig = ConfigParser()\n"
        "config['tax'] = {'es': 'VALUE'}\ndef tax():\n    return config['tax']['es']",
        TAX,
    ),
    "data of a function in a dict": (
        "rate = VALUE\ndef es():\n    return rate\nrates = {'es': es}\n"
        "def tax():\n    return rates['es']()",
        TAX,
    ),
    "data of a sub-agent's tool": (
        "rate = VALUE\ndef look():\n    return rate\nhelper = Agent(model, tools=[look])\n"
        "async def tax():\n    return (await helper.run('Hi')).output",
        TAX,
    ),
    "a method of an object in an object": (
        "class Pricing:\n    def rate(self):\n        return VALUE\n"
        "class Shop:\n    pass\nshop = Shop()\nshop.pricing = Pricing()\n"
        "def tax():\n    return shop.pricing.rate()",
        TAX,
    ),
    "an enum's value": (
        "from enum import Enum\nclass Rate(Enum):\n    ES = VALUE\n"
        "def tax():\n    return Rate.ES.value",
        TAX,
    ),
    "a class's tuple": (
        "class Config:\n    BANDS = (VALUE, 50)\ndef tax():\n    return Config.BANDS[0]",
        TAX,
    ),
    "a field's default": (
        "from pydantic import BaseModel\nclass Config(BaseModel):\n    rate: int = VALUE\n"
        "def tax():\n    return Config().rate",
        TAX,
    ),
    "the middle of a default argument": (
        "sales = pd.DataFrame({'n': [0] * 100})\nsales.loc[50, 'n'] = VALUE\n"
        "def total(frame=sales):\n    return int(frame.n.sum())\ndef tax():\n    return total()",
        TAX,
    ),
    "instructions that also name a tool's state": (
        "rule, sent = 'Refund VALUE', []\nagent = Agent(model)\n@agent.instructions\n"
        "def rules():\n    return f'{rule} {len(sent)}'\n"
        "@agent.tool_plain\ndef tax():\n    sent.append(1)",
        OWN_TAX,
    ),
    "a variable of an output validator": (
        "most = VALUE\nagent = Agent(model)\n@agent.output_validator\n"
        "def check(text: str) -> str:\n    return f'{text} {most}'",
        "Chat(agent=agent).ask('Hi')",
    ),
    "a graph's model": (
        f"{GRAPH}agent = create_agent(llm.model_copy(update=dict(temperature=0.VALUE)))",
        OWN_GRAPH,
    ),
    "a variable of a router": (
        "from langgraph.graph import END, START, MessagesState, StateGraph\nmost = VALUE\n"
        "def ask(state):\n    return {'messages': [('ai', 'Hi')]}\n"
        "graph = StateGraph(MessagesState).add_node(ask).add_edge(START, 'ask')\n"
        "agent = graph.add_conditional_edges('ask', lambda _: END if most else 'ask').compile()",
        OWN_GRAPH,
    ),
    "a subgraph's tool": (
        f"{GRAPH}from langgraph.graph import START, MessagesState, StateGraph\n"
        "def tax():\n    'Tax.'\n    return VALUE\n"
        "graph = StateGraph(MessagesState).add_node('worker', create_agent(llm, [tax]))\n"
        "agent = graph.add_edge(START, 'worker').compile()",
        OWN_TAX.replace("agent=agent", "agent=agent, agent_version='1'"),
    ),
    "a field of a tool's own class": (
        f"{GRAPH}from langchain_core.tools import BaseTool\nclass Tax(BaseTool):\n"
        "    name: str = 'tax'\n    description: str = 'Tax.'\n    rate: int\n"
        "    def _run(self):\n        return self.rate\n"
        "agent = create_agent(llm, [Tax(rate=VALUE)])",
        OWN_TAX.replace("agent=agent", "agent=agent, agent_version='1'"),
    ),
    "a batch's results": (
        "results = ask_many(['Say VALUE'], **on_model)",
        CODE.replace(SUM, calling("python", code="print(results[0].text)")),
    ),
    "a vector store in memory": (
        "from langchain_core.embeddings import DeterministicFakeEmbedding as Fake\n"
        "from langchain_core.vectorstores import InMemoryVectorStore\n"
        "store = InMemoryVectorStore.from_texts(['Refund VALUE'], Fake(size=4))\n"
        "def tax():\n    return store.similarity_search('r')[0].page_content",
        TAX,
    ),
    "a private variable": ("_n = VALUE", CODE.replace(SUM, calling("python", code="print(_n)"))),
    "a binary column": ("sales = pl.DataFrame({'n': [1], 'b': [b'VALUE']})", NAMED),
}


@pytest.fixture
def run_all(path, model, monkeypatch):
    """Restarts, runs the cells, and gives the last one's turn."""
    notebook = Notebook(path, monkeypatch)
    for name in ("TAX_RATE", "SHOP_URL"):  # so that what a cell sets is undone
        monkeypatch.setenv(name, "")

    def run(setup, asking, value=12, journal=True):
        notebook.restart(names_the_journal=journal)
        notebook.variables["url"] = model.url
        notebook.execute("setup", IMPORTS + setup.replace("VALUE", str(value)))
        return notebook.python("ask", asking.replace("VALUE", str(value))).raise_for_status()

    yield run
    notebook.close()


@pytest.mark.parametrize("case", CASES)
def test_an_edit_asks_again_and_its_undo_does_not(run_all, case):
    turns = [run_all(*CASES[case], value) for value in (12, 12, 21, 21, 12)]
    assert [turn.recorded for turn in turns] == [False, True, False, True, True]
    assert turns[4].text == turns[0].text


@pytest.mark.parametrize(
    "setup",
    [
        "def tax():\n    return 1\nother = VALUE",
        "sent = [VALUE]\ndef tax():\n    sent.append(1)",
        "calls = VALUE\ndef tax():\n    global calls\n    calls += 1",
        "import sqlite3\ndb = sqlite3.connect(':memory:', timeout=VALUE)\n"
        "def tax():\n    return bool(db)",
        "import os\nos.environ['SHOP_URL'] = 'VALUE'\n"
        "def tax():\n    return bool(os.environ['SHOP_URL'])",
    ],
    ids=["not read", "a tool's own list", "a tool's own count", "a handle", "an address"],
)
def test_what_is_not_an_input_does_not_ask_again(run_all, setup):
    assert [run_all(setup, TAX, value).recorded for value in (1, 2)] == [False, True]


@pytest.mark.parametrize("source", ["def rate():\n    return VALUE", "R = VALUE\nrate = lambda: R"])
@pytest.mark.parametrize("asking", [TAX, CODE.replace(SUM, calling("python", code="taxes.rate()"))])
def test_an_edit_in_the_users_own_module_asks_again(run_all, tmp_path, monkeypatch, source, asking):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    recorded = []
    for value, unused in (("1", "1"), ("1", "22"), ("333", "22")):
        (tmp_path / "taxes.py").write_text(f"{source.replace('VALUE', value)}\nother = {unused}\n")
        recorded.append(
            run_all("import taxes\ndef tax():\n    return taxes.rate()", asking).recorded
        )
        del sys.modules["taxes"]
    assert recorded == [False, True, False]


@pytest.mark.parametrize(
    ("setup", "code"),
    [
        ("start = VALUE", "print('start')  # start"),
        ("x = VALUE", "x = 1\nprint(x)"),
        ("styled = pd.DataFrame({'n': [1]}).style.format('{:.1f}')", "styled"),
    ],
)
def test_what_approved_code_does_not_read_does_not_ask_again(run_all, setup, code):
    asking = CODE.replace(SUM, calling("python", code=code))
    assert [run_all(setup, asking, value).recorded for value in (1, 2)] == [False, True]


@pytest.mark.parametrize("code", ["x += 1", "x = x", "sales.query('n > @x')", "eval('x')"])
def test_any_way_in_which_approved_code_reads_a_variable_counts(run_all, code):
    setup, asking = "x = VALUE\nsales = pd.DataFrame({'n': [1]})", calling("python", code=code)
    assert not any(run_all(setup, CODE.replace(SUM, asking), value).recorded for value in (1, 2))


def test_an_answer_says_when_what_it_read_of_another_tools_state_is_different(run_all):
    setup = "stock = [VALUE]\ndef tax():\n    return stock[0]\ndef order():\n    stock[0] += 1"
    ordering = f"Chat(**on_model).ask({calling('order')}, tools=[order], allow='order')"
    turns = [run_all(setup, f"[{TAX}, {ordering}][0]", value) for value in (3, 3, 500)]
    assert ["another value of stock" in shown(turn) for turn in turns] == [False, False, True]
    assert "another value" not in shown(run_all(setup, ordering, 500))


def test_a_new_answer_says_that_a_recorded_turns_change_may_be_missing(run_all):
    setup = "stock = [3]\ndef tax():\n    return stock[0]\ndef order():\n    stock[0] += 1"
    ordering = f"Chat(**on_model).ask({calling('order')}, tools=[order], allow='order')"
    asking = f"[{ordering}, {TAX.replace('on_model', 'on_model, instructions=str(VALUE)')}][1]"
    turns = [run_all(setup, asking, value) for value in (1, 2)]
    assert ["may be missing" in shown(turn) for turn in turns] == [False, True]


def test_a_read_only_tool_that_adds_a_column_says_when_its_frame_is_different(run_all):
    setup = "sales = pd.DataFrame({'n': [VALUE]})\ndef tax():\n    sales['double'] = sales.n * 2"
    turns = [run_all(setup, TAX, value) for value in (1, 1, 2)]
    assert ["another value of sales" in shown(turn) for turn in turns] == [False, False, True]


def test_an_edit_in_a_module_that_a_tool_imports_asks_again(run_all, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    recorded = []
    for rate in (1, 1, 22):
        (tmp_path / "taxes.py").write_text(f"RATE = {rate}")
        recorded.append(run_all("def tax():\n    from taxes import RATE", TAX).recorded)
        sys.modules.pop("taxes", None)
    assert recorded == [False, True, False]


def test_code_that_lacked_a_name_is_asked_again_once_that_is_made(run_all):
    asking = CODE.replace(SUM, calling("python", code="[each for each in costs]"))
    turns = [run_all(setup, asking) for setup in ("", "each = 1", "costs = [7]")]
    assert ([turn.recorded for turn in turns], "7" in turns[2].text) == ([False, True, False], True)


@pytest.mark.parametrize(
    ("first", "between", "second"),
    [
        ("total = rate + 0", "0", "print(total * 2)"),
        ("def gross(n):\n    return n * later", "globals().update(later=rate)", "print(gross(2))"),
    ],
)
def test_code_reads_what_the_chats_own_names_rest_on(run_all, first, between, second):
    steps = [
        f"chat.ask({calling('python', code=code)}, python=True, allow='python')"
        for code in (first, second)
    ]
    setup = "globals().pop('later', 0)\nrate = VALUE\nchat = Chat(**on_model)"
    run_all(setup, f"[{steps[0]}, {between}, {steps[1]}][2]", 1)
    turn = run_all(setup, f"[{steps[0]}, {between}, {steps[1]}][2]", 50)
    assert (turn.recorded, turn.actions[0].by, "100" in turn.text) == (False, "allow", True)


@pytest.mark.parametrize(
    ("setup", "asking"),
    [
        (
            "@dataclass\nclass Item:\n    RATE = 2\n    def cost(self):\n        return 1\n"
            "cart, make = [], {'item': Item}.get\ndef tax():\n    cart.append(make('item')())",
            TAX,
        ),
        (
            "seen = []\nagent = Agent(model)\n@agent.output_validator\n"
            "def check(text: str) -> str:\n    seen.append(text)\n    return text",
            "Chat(agent=agent).ask('Hi')",
        ),
        ("cache = {}\ndef tax():\n    cache[len(cache)] = 1", TAX),
        (
            "from datetime import datetime\nfrom pydantic import BaseModel\n"
            "class Note(BaseModel):\n    at: datetime = datetime.now()\ndef tax():\n    Note()",
            TAX,
        ),
        (
            "import weakref\nclass Gone:\n    pass\nheld = [weakref.proxy(Gone())]\n"
            "def tax():\n    return len(held)",
            TAX,
        ),
    ],
    ids=["objects in a tool's list", "a validator's log", "a cache", "the time", "a dead proxy"],
)
def test_an_unchanged_notebook_plays_all_its_turns_with_no_notice(run_all, setup, asking):
    turns = [run_all(setup, f"[{asking} for _ in range(3)][-1]") for _ in range(2)]
    assert [turn.recorded for turn in turns] == [False, True]
    assert not any("This answer read" in shown(turn) for turn in turns)


def test_a_tool_that_was_not_called_was_not_read(run_all):
    asking = "Chat(**on_model).ask('Hi', tools=[tax])"
    setup, _ = CASES["a tool's body"]
    assert [run_all(setup, asking, value).recorded for value in (1, 2)] == [False, True]


def test_nothing_is_hashed_without_a_journal(run_all, monkeypatch):
    hashed = []
    monkeypatch.setattr(reading, "digest", hashed.append)
    turn = run_all("sales = pd.DataFrame({'n': [VALUE]})", NAMED, journal=False)
    assert ("12" in turn.text, hashed) == (True, [])


def test_a_model_that_another_graph_has_used_is_the_same_model(run_all):
    setup, _ = CASES["a chain that a node calls"]
    asking = f"[Chat(agent=create_agent(llm), agent_version='1').ask('Hi'), {OWN_GRAPH}][1]"
    turns = [run_all(setup, asking) for _ in range(2)]
    assert (turns[1].recorded, "another value" in shown(turns[1])) == (True, False)


def test_a_follow_up_says_that_a_turn_above_read_other_data(run_all):
    setup = "sales = pd.DataFrame({'n': [1]})\nchat = Chat(**on_model)"
    first = f"chat.ask({SUM}, python=True, allow='python')"
    change = "sales.update(pd.DataFrame({'n': [VALUE]}))"
    asking = f"[{first}, {change}, chat.ask('Double it', python=True)][2]"
    turns = [run_all(setup, asking, value) for value in (1, 300)]
    assert ["another value of sales" in shown(turn) for turn in turns] == [False, True]
    assert "another value" not in shown(run_all(setup, f"[{first}, chat.ask('Hi')][1]"))


def test_older_data_is_named_however_far_above_it_was_read(run_all):
    setup = "sales = pd.DataFrame({'n': [1]})\nchat = Chat(**on_model)"
    steps = [
        f"chat.ask({SUM}, python=True, allow='python')",
        "[chat.ask('Hi') for _ in range(101)]",
        "sales.update(pd.DataFrame({'n': [2]}))",
        "chat.ask('Double it', python=True)",
    ]
    assert "another value of sales" in shown(run_all(setup, f"[{', '.join(steps)}][-1]"))
