"""What is known of a chat beyond one turn: its history, its agent and its token counts."""
