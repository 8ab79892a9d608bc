"""Files, processes, text and templates: what any program needs from its system."""
