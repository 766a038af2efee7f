"""The sandbox acts only on a real approval."""

import httpx

from tests.support.waiting import next_action

ORDER = "Order 8842: tell the customer."


def test_the_sandbox_takes_only_a_boolean_as_an_approval(chat, sandbox):
    turn = chat.ask(ORDER, wait=False)
    decision = {"action_id": next_action(turn).id, "approved": "no"}
    url = f"{sandbox.url}/chats/{chat.id}/actions/approve-tool"
    headers = {"Authorization": f"Bearer {sandbox.token}"}
    assert httpx.post(url, json=decision, headers=headers, trust_env=False).status_code == 422
    turn.cancel()


def test_the_sandbox_carries_out_no_rejected_plan(chat, sandbox):
    chat.ask("Make a plan", allow="gmail_send", on_action=lambda _: False)
    assert not sandbox.outbox
