"""Single objects: which points belong together."""
