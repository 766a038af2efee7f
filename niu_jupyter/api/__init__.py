"""The public classes and functions. They join the client to whoever sits in front of it."""
