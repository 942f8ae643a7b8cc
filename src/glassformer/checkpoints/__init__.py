"""Folders to models and back."""
