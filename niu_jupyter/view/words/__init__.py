"""The sentences that the user reads: advice, failures, hints and notices."""
