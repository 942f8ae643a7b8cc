"""Views of a recording, all drawn from the step table."""
