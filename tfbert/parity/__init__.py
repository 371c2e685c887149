"""`python -m tfbert.parity`: the same results as PyTorch? How much faster?

Only the command is public. This is the one package that imports torch, in child processes.
"""
