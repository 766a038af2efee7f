"""Loading, configuring and unloading the extension."""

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


def test_the_first_turns_imports_happen_while_the_kernel_is_idle():
    loaded = "'niu_jupyter.notebook.chat_magic' in sys.modules"
    with Kernel() as kernel:
        assert (
            kernel.run(f"%load_ext niu_jupyter\nimport sys\nprint({loaded})").printed == "False\n"
        )
        until(lambda: kernel.value(loaded))
