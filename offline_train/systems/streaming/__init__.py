"""The default model's network, how it learns from its teachers, and its export."""
