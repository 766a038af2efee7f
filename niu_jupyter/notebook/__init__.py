"""The magics, and everything else that knows about IPython and the kernel."""
