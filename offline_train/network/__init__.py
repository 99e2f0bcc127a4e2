"""The streaming DenseNet/BiLSTM network, and its export to a model file."""
