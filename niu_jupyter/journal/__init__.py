"""A file that holds a notebook's turns, so that a cell that has not changed does nothing again."""
