"""Profiles, their file, and the wire's overrides."""
