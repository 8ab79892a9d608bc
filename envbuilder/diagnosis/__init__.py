"""From logs and installed environments to causes."""
