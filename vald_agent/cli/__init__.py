"""The `vald` command: presentation only."""
