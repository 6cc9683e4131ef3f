"""Single trees, among the vegetation that the ready model finds."""
