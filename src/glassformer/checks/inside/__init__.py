"""The general check: their pass is watched, and each stretch of it is compared with ours.

Every Transformer is a row of matrix products with small functions between them. The products give
the weights (tape.py) and the sublayers (sublayers.py). The functions are found by running them
again on inputs of our own. Our modules then get those weights and choices, and their inputs.
"""
