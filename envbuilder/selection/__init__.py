"""Rules and ranking. Nothing here does I/O."""
