"""What the engine must know of the program around it. A front end that knows more sets these."""

from collections.abc import Callable

# Whether the process has been told to end.
is_ending: Callable[[], bool] = bool

# Names the page from which the running cell came, and is new after each reload. "" for none.
page: Callable[[], str] = str
