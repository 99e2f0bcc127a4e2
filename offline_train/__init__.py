"""Training, export and evaluation of streamgenre's models."""
