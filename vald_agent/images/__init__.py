"""Reading pictures, and writing them out for a model."""
