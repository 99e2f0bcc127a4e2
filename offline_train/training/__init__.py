"""How any system is trained: the gradient loop, the linear layer, cross-validation and tuning."""
