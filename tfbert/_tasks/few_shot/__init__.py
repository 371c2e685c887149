"""Classes or tags from a few rows each: a linear head on an embedder's vectors."""
