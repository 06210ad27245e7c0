"""Attacking the defence and timing it."""
