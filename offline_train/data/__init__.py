"""Finding labelled audio, checking it, and splitting it by artist."""
