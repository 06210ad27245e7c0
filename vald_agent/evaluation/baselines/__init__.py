"""The defences that an experiment compares, all on the same model code."""
