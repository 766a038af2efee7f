"""Pure functions that say, from the entries of a journal, what should happen to a turn.

Start at `planner.plan`, whose inputs and result are in `values`. `matching` finds the entry that
answers a turn, `placing` chooses a new turn's chat, and `repeats` finds earlier approvals of a
call.
"""
