"""The Python interface. `tfbert` exports these names."""
