"""A reader for each kind of source. Each checks what it opens, and gives `Chunks`."""
