"""Turns what an AG-UI agent asks into cards, and the decisions into its next run."""
