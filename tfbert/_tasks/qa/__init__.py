"""A question's answer, as a span of its context."""
