"""Tokenizers, sentences, spans and tags, and the syntax of text files. No torch."""
