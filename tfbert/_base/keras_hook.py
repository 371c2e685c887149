"""What `import tfbert` does for a program that imports Keras or TensorFlow itself.

It loads neither. When they load, they get tfbert's settings, and Keras learns of tfbert's classes.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_CLASSES = {
    "tfbert>AdamW": "tfbert._keras.optimizer:AdamW",
    "tfbert>Encoder": "tfbert._keras.encoder:Encoder",
    "tfbert>Logits": "tfbert._inference.keras_model:Logits",
    "tfbert>WarmUpAndDecay": "tfbert._keras.optimizer:WarmUpAndDecay",
}


class _Pending:
    """Stands in Keras's registry for a class, until a saved model needs it."""

    def __init__(self, home: str) -> None:
        self._home = home

    def from_config(self, config: dict[str, Any]) -> Any:
        return resolve_name(self._home).from_config(config)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from tfbert._base.startup import loading_tensorflow

        with loading_tensorflow():
            super().exec_module(module)
        if module.__name__ == "keras":
            _register_classes(module)
            stop_watching()


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in ("keras", "tensorflow") else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


_FINDER = _Finder()


def watch_for_keras() -> None:
    if "keras" in sys.modules:
        _register_classes(sys.modules["keras"])
    else:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _FINDER)


def stop_watching() -> None:
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)


def _register_classes(keras: ModuleType) -> None:
    for name, home in _CLASSES.items():
        keras.saving.get_custom_objects().setdefault(name, _Pending(home))
