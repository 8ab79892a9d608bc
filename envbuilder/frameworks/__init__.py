"""What is particular to each framework. Only TensorFlow is supported."""
