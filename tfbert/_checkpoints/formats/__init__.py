"""A reader for each kind of weight file. None runs anything that a file holds."""
