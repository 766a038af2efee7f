import IPython
import pytest

from niu_jupyter import UsageError
from niu_jupyter.notebook.flags import CHAT_FLAGS, parse
from tests.support.kernel import Kernel
from tests.support.waiting import until

FOOTPRINT = """(
    sorted(ip.magics_manager.magics["line"]), sorted(ip.magics_manager.magics["cell"]),
    {name: len(hooks) for name, hooks in ip.events.callbacks.items()},
    len(ip.input_transformers_cleanup), len(ip.input_transformer_manager.token_transformers),
    sorted(ip.strdispatchers["complete_command"].strs),
    [c for c in ip.configurables if "Niu" in str(c)],
    repr(ip.kernel.shell_stream._recv_callback), repr(ip.kernel.shell_handlers["comm_msg"]),
    len(ip.Completer.custom_matchers),
    [thread.name for thread in threading.enumerate() if thread.name == "niu-sandbox"],
)"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%%niuchat --al", ["--allow", "--allow-unattended"]),
        ("%niuchat --new --dr", ["--dry-run"]),
        ("%niu re", ["replay", "retry"]),
        ("%niu retry --f", ["--force"]),
        ("%%niuchat --profile wor", ["work"]),
        ("%niu connect san", ["sandbox"]),
    ],
)
def test_tab_completes(kernel, configure, typed, offered):
    path = configure("[profiles.work]\nbase_url = 'https://a.example.com'")
    kernel.run(f"os.environ['NIU_CONFIG'] = {str(path)!r}")
    matches = sorted(kernel.complete(typed)["matches"])
    # IPython 7 adds Python names of its own.
    assert matches == offered or (IPython.version_info < (8,) and set(offered) <= set(matches))


def test_help(kernel):
    assert "--allow-unattended" in str(kernel.run("%%niuchat?").reply["payload"])
    assert "%niu doctor" in kernel.run("%niu").printed


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--alow x", "Did you mean --allow?"),
        ("\u2014new", "Did you mean --new?"),
        ("--chat --new", "needs a value"),
        ("--allow a, b", "no space"),
        ("Send it --dry-run", "before the question"),
    ],
)
def test_a_mistyped_flag(line, complaint):
    with pytest.raises(UsageError) as caught:
        parse(line, CHAT_FLAGS)
    assert complaint in str(caught.value)


def test_config_sets_defaults_for_cells_and_for_python(kernel):
    kernel.run("%config Niu.plain = True\n%config Niu.profile = 'sandbox'")
    cell = kernel.run("%niuchat Count to 2")
    where = kernel.value("repr(__import__('niu_jupyter').Chat())")
    kernel.run("%config Niu.plain = False\n%config Niu.profile = ''")
    assert (cell.printed[:5], cell.outputs, where) == ("1, 2.", [], "<Chat None on the sandbox>")


def test_loading_reloading_and_unloading_leave_the_kernel_clean():
    with Kernel() as kernel:
        kernel.run("import threading, ipywidgets; ip = get_ipython()")
        before = kernel.value(FOOTPRINT)
        # In the same cell, since they are imported as soon as the kernel is idle.
        heavy = "{'httpx', 'markdown_it'} & __import__('sys').modules.keys()"
        assert kernel.run(f"%load_ext niu_jupyter\nprint({heavy})").printed == "set()\n"
        for again in ("%load_ext niu_jupyter", "%reload_ext niu_jupyter"):
            kernel.run(again)
            assert "1, 2." in kernel.run("%niuchat Count to 2").text
        waiting = kernel.run("%niuchat --background Refund order 8840.")
        kernel.find("Submit")
        assert kernel.run("%unload_ext niu_jupyter").status == "ok"
        assert kernel.value(FOOTPRINT) == before
        kernel.until(lambda: not kernel.widgets)
        assert "cancelled" in waiting.text


def test_quotes_group_a_value_but_an_apostrophe_swallows_no_flag():
    flags, question = parse("--meta who=O'Brien --meta a='b c' --dry-run What's new?", CHAT_FLAGS)
    assert flags == {"--meta": ["who=O'Brien", "a=b c"], "--dry-run": True}
    assert question == "What's new?"


def test_the_first_turns_imports_happen_while_the_kernel_is_idle():
    loaded = "'niu_jupyter.notebook.chat_magic' in sys.modules"
    with Kernel() as kernel:
        assert (
            kernel.run(f"%load_ext niu_jupyter\nimport sys\nprint({loaded})").printed == "False\n"
        )
        until(lambda: kernel.value(loaded))
