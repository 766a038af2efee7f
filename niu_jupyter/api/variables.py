"""The variables that an agent's code has made in a chat."""

import inspect
from typing import Any

from ..code.analysis import Analysis, one_at_a_time


class Variables(dict[str, Any]):
    """A dict that says why a name is missing, if the code that made it ran in another kernel."""

    _lost: frozenset[str] = frozenset()

    @classmethod
    def of(cls, analysis: Analysis | None) -> "Variables":
        """Return copies, so that a change to one does not reach the chat."""
        from ..code.copies import copied

        if not analysis:
            return cls()
        with one_at_a_time:
            lost = frozenset(analysis.lost_names())
            state = analysis.workspace().state
            own = {name: state.values[name] for name in state.own & state.values.keys()}
            copies = copied({n: v for n, v in own.items() if not inspect.ismodule(v)}, {})
            found = cls({name: copies[name] for name in sorted(copies)})
        found._lost = lost
        return found

    def __missing__(self, name: str) -> Any:
        if name in self._lost:
            said = "was made by a recorded turn, which ran no code here"
            raise KeyError(f"{name} {said}. Use %niu keep {name}, or ask with fresh=True.")
        raise KeyError(name)
