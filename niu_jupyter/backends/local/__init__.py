"""Agents that live in this process: a plain model, a Pydantic AI agent or a LangGraph graph.

There is no server and no model client of ours. Each framework's own AG-UI adapter gives the events,
which `agui` reads as it would a server's. The frameworks are optional, and imported on first use.
"""
