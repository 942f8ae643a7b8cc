"""Tokenizers, corpus readers and sentence splitting. No torch."""
