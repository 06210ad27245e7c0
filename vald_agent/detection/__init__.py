"""Deciding whether a picture has been tampered with."""
