"""From tokens to logits, in batches that suit the device."""
