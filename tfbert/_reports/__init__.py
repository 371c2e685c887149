"""Self-contained HTML and Markdown pages. No framework."""
