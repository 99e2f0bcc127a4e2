"""Settings: what they are, and how a file, variables and options make them."""
