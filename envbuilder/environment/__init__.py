"""From a lock to a prefix; activation, listing and removal."""
