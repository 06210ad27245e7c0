"""Turning the views' responses into one answer."""
