"""The learnt stage that sees whole regions, and decides water, decks and doubtful ground."""
