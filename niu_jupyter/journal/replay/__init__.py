"""Decides which entry answers a turn, plays it, and records the turns that are new."""
