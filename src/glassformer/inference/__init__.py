"""Search on ids, and translation, generation and scoring of text on top."""
