"""The equations on tensors. No text, no files.

Shapes: B batch, T tokens (queries), S tokens attended to (keys), D d_model, H heads,
K d_head, F d_ff, V vocabulary.
"""
