"""Fitting the streaming network, from teachers, from nothing, or from another model."""
