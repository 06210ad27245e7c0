"""Working through many pictures, on one machine or on Ray."""
