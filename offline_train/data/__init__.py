"""Finding labelled audio, checking and caching it, and splitting it into folds by artist."""
