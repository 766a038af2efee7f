"""Renders a Markdown answer as HTML, all at once or piece by piece as it streams."""
