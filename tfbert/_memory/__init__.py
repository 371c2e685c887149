"""What a job will need, and how to make it fit. No framework."""
