"""All that is particular to JAX."""
