"""The sandbox's agent for a language model on an OpenAI-compatible server.

It runs on Pydantic AI, which is optional and slow to import. Import these modules only once a model
is asked for.
"""
