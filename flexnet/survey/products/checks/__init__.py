"""The checks that a report's verdict rests on. Each says what it examined, and what it found."""
