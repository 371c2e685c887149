"""From a file to planned batches of token ids. No framework is imported here."""
