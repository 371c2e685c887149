"""Everything that needs TensorFlow. Importing this package loads it, quietly."""

from tfbert._engine.startup import load_tensorflow

tf, keras = load_tensorflow()
