"""Tool calls that the client follows itself: their steps, their cards and the user's functions."""
