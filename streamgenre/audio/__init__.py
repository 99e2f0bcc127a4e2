"""Samples: decoding them, buffering them, and making them ready for a model."""
