"""Training and measuring systems: augmentation, protocols, folds and reports."""
