"""How good a model is, measured through the path that the daemon runs."""
