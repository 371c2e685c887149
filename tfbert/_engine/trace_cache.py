"""Traced programs, kept on disk so that the next run need not trace them again."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file, save_file
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary
from tensorflow.python.eager import context

from tfbert._base.cache import NoCache, cached, source_digest
from tfbert._engine.optimizer import Tensors


class CachedTrace:
    """Stands in for a `tf.function` that returns a dict of tensors.

    `variables` are all that it may use, in the same order in every run. `constants` describes
    everything else that shapes it, apart from its inputs' shapes and tfbert's own code.
    """

    def __init__(
        self,
        program: Any,
        variables: Sequence[tf.Variable],
        constants: str,
        when_loaded: Callable[[], object],
    ) -> None:
        self._program = program
        self._variables = variables
        self._constants = constants
        self._when_loaded = when_loaded
        self._by_shapes: dict[object, Callable[..., Tensors]] = {}

    def __call__(self, *inputs: Any) -> Tensors:
        shapes = tuple(tensor.shape for tensor in tf.nest.flatten(inputs))
        if shapes not in self._by_shapes:
            self._by_shapes[shapes] = self._find(inputs)
            self._when_loaded()
        return self._by_shapes[shapes](*inputs)

    def _find(self, inputs: tuple[Any, ...]) -> Callable[..., Tensors]:
        signature = tf.nest.map_structure(lambda each: (each.shape, each.dtype), inputs)
        facts = (source_digest(), tf.__version__, self._constants, signature)
        digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
        key = f"trace-{digest}"
        write = partial(self._write, inputs, digest)
        try:
            return self._read(cached(key, write))
        except NoCache:  # the token ids' cache has warned of it
            return self._program

    def _write(self, inputs: tuple[Any, ...], digest: str, folder: Path) -> None:
        traced = self._program.get_concrete_function(*inputs)
        library = traced.graph.as_graph_def().library
        library.function.append(traced.function_def)
        _add_to_names(library, digest)
        (folder / "functions").write_bytes(library.SerializeToString())

        numbers = {id(variable.handle): number for number, variable in enumerate(self._variables)}
        captures: list[int | str] = []  # a variable's number, or an array's name
        arrays = {}
        for place, tensor in enumerate(traced.captured_inputs):
            if tensor.dtype == tf.resource:
                captures.append(numbers[id(tensor)])
            else:
                captures.append(str(place))
                arrays[str(place)] = np.asarray(tensor)
        save_file(arrays, folder / "arrays")
        index = {"captures": captures, "results": sorted(traced.structured_outputs)}
        (folder / "index").write_text(json.dumps(index))

    def _read(self, folder: Path) -> Callable[..., Tensors]:
        index = json.loads((folder / "index").read_bytes())
        content = (folder / "functions").read_bytes()
        arrays = load_file(folder / "arrays")
        captured = [
            self._variables[each].handle if isinstance(each, int) else tf.constant(arrays[each])
            for each in index["captures"]
        ]
        # TensorFlow's public importers rebuild every operation in Python, as slowly as tracing.
        runtime = context.context()
        functions = FunctionDefLibrary.FromString(content).function
        for function in functions:
            if not runtime.has_function(function.signature.name):
                runtime.add_function_def(function)
        main = functions[-1].signature.name.encode()
        names = index["results"]

        def call(*inputs: Any) -> Tensors:
            results = runtime.call_function(main, tf.nest.flatten(inputs) + captured, len(names))
            return dict(zip(names, results, strict=True))

        return call


def _add_to_names(library: FunctionDefLibrary, suffix: str) -> None:
    """A process numbers its functions from 0, so those of another could take the same names."""
    renamed = {each.signature.name: f"{each.signature.name}_{suffix}" for each in library.function}
    for function in library.function:
        function.signature.name = renamed[function.signature.name]
        for node in function.node_def:
            for attribute in node.attr.values():
                for called in (attribute.func, *attribute.list.func):
                    if called.name in renamed:
                        called.name = renamed[called.name]
