"""Classifying many files: in this process, in several, or on a cluster."""
