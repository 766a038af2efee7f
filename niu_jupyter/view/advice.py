"""What to do after a turn that did not complete. The client refuses a retry in the same words."""

from ..core.advice import next_steps

__all__ = ["next_steps"]
