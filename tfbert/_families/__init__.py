"""A file for each family of models: its config.json, its weights' names and its defaults."""
