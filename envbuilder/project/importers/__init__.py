"""Read the dependency files that someone else wrote: a module for each format."""
