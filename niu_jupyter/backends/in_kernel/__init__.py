"""What the backends for a model or an agent in this process have in common."""
