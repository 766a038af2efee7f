"""An agent's calls as data: their steps, the asks about them, and what they read and ran."""
