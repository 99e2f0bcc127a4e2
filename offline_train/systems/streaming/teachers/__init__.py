"""The pretrained models that the default model learns from. None of them is shipped."""
