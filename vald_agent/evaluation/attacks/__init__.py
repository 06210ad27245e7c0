"""Attacks, one to a file. `budget.py` holds the optimiser that they share."""
