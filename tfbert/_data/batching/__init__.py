"""From texts to token ids, and from token ids to the batches of each step."""
