"""The model file, and running it."""
