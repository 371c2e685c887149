"""Masked language modelling: adapt an encoder to unlabelled texts, and fill masks."""
