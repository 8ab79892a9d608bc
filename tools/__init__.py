"""Programs that maintain the catalogue, the manual and the benchmark."""
