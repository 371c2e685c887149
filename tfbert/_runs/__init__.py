"""The run folder. No framework."""
