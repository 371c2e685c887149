"""What a task implements, and what the engine is told: a model and a job. No framework."""
