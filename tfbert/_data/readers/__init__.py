"""From a file, a folder or a data set to a table."""
