"""Options and display that several commands share."""
