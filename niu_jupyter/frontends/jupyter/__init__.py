"""The front end that shows widgets in a kernel."""
