"""The training data of the ready model for airborne surveys: real, altered and generated."""
