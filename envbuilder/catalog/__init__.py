"""What each release holds and needs."""
