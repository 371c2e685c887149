"""The rows that a person should look at: wrong labels, and those to label next."""
