"""The manifest and the files rendered from templates."""
