"""Where packages come from: the user's settings, downloads, and the two solvers' processes."""
