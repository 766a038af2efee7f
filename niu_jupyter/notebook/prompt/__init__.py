"""From what was typed, and what it names, to the text that is sent."""
