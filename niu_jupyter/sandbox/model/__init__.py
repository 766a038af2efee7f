"""The agent that is a language model behind someone's server."""
