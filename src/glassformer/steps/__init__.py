"""The architecture as a graph of named steps: the one description that every view reads."""
