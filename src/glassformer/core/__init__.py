"""The equations on tensors. No text, no files. Start at transformer.py.

Shapes: B batch, T tokens (queries), S tokens attended to (keys), D d_model, H heads,
G key-value heads, K d_head, F d_ff, V vocabulary, L layers, E experts, C a token's choices of them.

A `mask` is true for tokens and false for padding. `M` is what attention adds to its scores.
A token's `slot` is its index in its row. Its `position` is the same, but counts no padding.
"""
