"""All that is particular to PyTorch."""
