"""`tfbert serve`: a loaded model behind the HTTP protocols that clients already have."""
