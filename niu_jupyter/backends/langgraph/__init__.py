"""The backend for a compiled LangGraph graph."""
