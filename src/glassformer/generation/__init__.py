"""Writing text after a prompt or a sound, and a language model's perplexity."""
