from niu_jupyter.core.calls.steps import Step, StepTree, ToolCall


def search(call_id, status, **more):
    return Step("search", status=status, tool_calls=(ToolCall(call_id, "search"),), **more)


def merged(*reports):
    tree = StepTree()
    for report in reports:
        tree.merge(report)
    return tree


def test_snapshots_and_increments_give_the_same_tree():
    a, done, b = search("a", "running"), search("a", "completed"), search("b", "running")
    assert merged([a], [done], [b]).rows == merged([a], [done], [done, b]).rows == [done, b]


def test_an_empty_report_erases_nothing():
    assert len(merged([search("a", "completed")], []).rows) == 1


def test_an_update_keeps_what_it_leaves_out():
    first = Step("k", "Searching", "running", tool_calls=(ToolCall("a", "find", input={"q": 1}),))
    (row,) = merged([first], [Step("k", status="completed", duration=5)]).rows
    assert (row.label, row.status, row.duration) == ("Searching", "completed", 5)
    assert row.tool_calls == first.tool_calls


def test_a_step_with_no_calls_that_begins_again_is_a_new_row():
    running, done = Step("think", status="running"), Step("think", status="completed")
    assert merged([running], [done], [running]).rows == [done, running]
    assert merged([running], [done], [done, running], [done, done]).rows == [done, done]


def test_only_real_changes_are_noted():
    a = search("a", "completed")
    assert merged([a], [a], [a, search("b", "running")]).changes == [0, 1]
