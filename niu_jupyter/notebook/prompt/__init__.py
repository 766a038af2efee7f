"""Builds the prompt to send from the typed text and the variables and cells it refers to."""
