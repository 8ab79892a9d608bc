"""The manifest, importing other dependency files into it, and the files that `init` adds."""
