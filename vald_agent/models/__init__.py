"""What the defence needs from a model, and adapters that provide it."""
