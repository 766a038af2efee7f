"""The backend for an agent API that streams one JSON object on each line."""
