"""What `ask_many` is made of: its arguments, its rows, and its estimate."""
