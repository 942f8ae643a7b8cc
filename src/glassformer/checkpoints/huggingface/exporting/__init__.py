"""The way back to a Hugging Face folder. It starts at ../export.py."""
