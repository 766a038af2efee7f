"""Configuration, HTTP, the dialects, and running a turn. No IPython, no widgets."""
