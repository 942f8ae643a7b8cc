"""A recorded forward pass as plain data, and the table that explains each step."""
