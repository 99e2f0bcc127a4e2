"""Hand-crafted features, for the models that read them. Only these need librosa."""
