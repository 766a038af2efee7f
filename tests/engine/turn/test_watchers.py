"""Those who follow a turn cannot break it."""

from tests.support.waiting import finished, next_action

ORDER = "Order 8842: tell the customer."


def test_a_watcher_that_raises_is_dropped_and_the_turn_goes_on(chat, caplog):
    turn = chat.ask(ORDER, wait=False)
    turn._run.watchers.add(lambda _: 1 / 0)
    next_action(turn).reject()
    assert finished(turn).status == "completed"
    assert caplog.text.count("ZeroDivisionError") == 1
