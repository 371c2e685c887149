"""A checkpoint joined with a task and its data: all that the engine is told. No framework."""
