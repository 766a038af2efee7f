"""The backend for a Pydantic AI agent, and for a plain model, which runs as one."""
