"""The backend for NiuCore, which streams server-sent events."""
