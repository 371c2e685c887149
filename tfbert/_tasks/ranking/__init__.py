"""A relevance for each query and passage, read together by a cross-encoder."""
