"""A gateway in front of any provider, and a server for a model of our own."""
