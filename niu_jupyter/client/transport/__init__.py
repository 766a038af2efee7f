"""HTTP, its failures, and the background loop that it runs on."""
