"""TensorFlow's package names, data, rules, recipes, probe and log messages."""
