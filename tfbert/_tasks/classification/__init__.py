"""One label of several for each example."""
