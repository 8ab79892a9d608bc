"""Judge stacks, rank them and cover targets with them. Nothing here does I/O."""
