"""The code that runs in the child processes, one framework in each."""
