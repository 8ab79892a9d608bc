"""The probe that proves an environment, and its report."""
