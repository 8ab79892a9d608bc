"""Dependency files that someone else wrote: a module for each format, and what envbuilder makes of them."""
