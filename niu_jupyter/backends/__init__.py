"""The only code that knows how an agent is reached, and which protocol it speaks."""
