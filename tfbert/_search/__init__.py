"""Searching a corpus: an index, scores against all its documents, and hard negatives."""
