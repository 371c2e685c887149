"""Load TensorFlow only when a test asks for it, and then as tfbert does, with its settings."""

import importlib
import sys
from importlib.machinery import PathFinder


class ThroughTheEngine:
    """An import hook that turns the first import of TensorFlow or Keras into one of the engine."""

    def find_spec(self, name, path, target=None):
        if name not in ("tensorflow", "keras") or "tfbert._engine" in sys.modules:
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = self
        return spec

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        del sys.modules[module.__name__]  # the engine imports the real module in its place
        importlib.import_module("tfbert._engine")


def pytest_configure():
    sys.meta_path.insert(0, ThroughTheEngine())
