"""One file for each format of corpus, and the rules that they share.

A format's `open_file` reads the whole file once, so that any fault is refused before work starts.
It adds what it chose to the file's `choices`, and returns a function that reads the pairs.
TMX, XLIFF and PO only have `read_units`, and `units.py` does the rest.
"""
