"""The built-in agent, which has no model."""
