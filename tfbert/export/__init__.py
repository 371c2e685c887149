"""Models that run without tfbert. The command and `Model.export` are public; the rest is not."""
