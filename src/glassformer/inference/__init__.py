"""Running a model without gradients: search and sampling on ids, embeddings, and answer spans."""
