"""The front end that prints, and asks with input()."""
