"""The comm ids of our open widgets, by which the kernel tap knows our messages from others'.

They stand apart so that the tap can be set without importing ipywidgets.
"""

open_ids: set[str] = set()
