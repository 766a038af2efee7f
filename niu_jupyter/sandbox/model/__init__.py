"""The sandbox agent backed by a language model on an OpenAI-compatible server."""
