"""A module for each command. Each returns a result that owns its JSON; none prints."""
