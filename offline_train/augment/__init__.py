"""Data augmentation: effects on one clip, and mixtures of several."""
