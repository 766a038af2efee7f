"""An answer as HTML, whole or piece by piece."""
