"""Work on many files: classifying them here or on a cluster, and writing their genre tags."""
