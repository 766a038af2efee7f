"""AG-UI, the open protocol. The client holds the chat, and one turn may take several runs."""
