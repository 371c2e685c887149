"""What `tfbert doctor` finds out: about the machine, and about a job on it."""
