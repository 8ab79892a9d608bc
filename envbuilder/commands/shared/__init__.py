"""Steps and results that several commands share."""
