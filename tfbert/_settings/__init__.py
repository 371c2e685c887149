"""The settings that all tasks share, and the values that a setting takes."""
