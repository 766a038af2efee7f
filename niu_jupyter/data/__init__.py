"""The user's data: values and rows into prompts, and answers into objects and frames."""

DEFAULT_BUDGET = 20_000  # characters for one value in a prompt
