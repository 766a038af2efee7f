"""What every layer runs on: the background loop, interrupts, forks and the network settings."""
