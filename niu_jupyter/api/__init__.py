"""The public classes and functions, which join the engine to a front end.

`Chat`, `Turn`, `Action` and `Journal` are thin handles on objects of the lower layers. Start at
`Chat.ask`: it checks its arguments (`options/`), has the engine plan the turn, and starts it.
"""
