"""The settings of a run, and the command-line flags that are made from them."""
