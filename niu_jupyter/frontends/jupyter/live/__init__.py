"""Widgets that follow a job while it runs."""
