"""What the answer to a question says, before anything is drawn.

Each question has a file here, whose `explain` turns the data that `--json` prints into the blocks
of `blocks.py`. `terminal/answer.py`, `figure/answer.py` and `page/answer/` draw those blocks, and
know no question.
"""
