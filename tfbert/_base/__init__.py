"""Errors, the console, files, signals, the cache and the machine. These know nothing of models."""
