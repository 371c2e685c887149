"""Many runs: making them in a sweep, and comparing them. No framework."""
