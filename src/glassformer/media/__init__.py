"""From a picture or a sound to the numbers that a model reads. No torch."""
