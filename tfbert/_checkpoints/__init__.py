"""Hugging Face folders: settings, weights and tokenizers. No framework."""
