"""The streaming network that the default model is, its teachers and its export."""
