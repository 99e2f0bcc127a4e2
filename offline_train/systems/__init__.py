"""What a system is made of: inputs, and a learner that exports to ONNX."""
