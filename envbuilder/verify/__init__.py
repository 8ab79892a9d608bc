"""Run the probe that proves an environment, and read its report."""
