"""What hardware and driver a machine has."""
