"""A vector for each text, learned from pairs, triplets or scored pairs."""
