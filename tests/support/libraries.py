"""Keeps imported libraries out of garbage collection, which each restart of a test sets off."""

import gc
import sys

FEW = 30  # modules


def freeze():
    """Call it between tests. A kernel runs this file anew each time, so sys holds the count."""
    if len(sys.modules) > getattr(sys, "frozen_module_count", 0) + FEW:
        sys.frozen_module_count = len(sys.modules)
        gc.collect()
        gc.freeze()
