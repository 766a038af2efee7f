"""The commands of the `%niu` magic."""
