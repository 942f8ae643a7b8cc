"""The walk through a recording, written once as blocks for Markdown, LaTeX and the terminal."""
