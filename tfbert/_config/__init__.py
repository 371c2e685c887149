"""A run's whole config, with the tasks' own settings, as YAML and as flags."""
