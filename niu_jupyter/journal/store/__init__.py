"""Reads and writes the file. It knows nothing of chats that are going on."""
