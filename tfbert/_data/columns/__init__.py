"""From a table to examples: which columns hold texts and labels, checked against the rows."""
