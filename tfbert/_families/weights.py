"""The weight table, which maps our arrays to transformers' tensors and is read both ways."""

import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tfbert._families.architecture import Architecture, HeadLayers
from tfbert._families.embedder import EmbedderLayers, Projection, VectorNorm, module_folder

Arrays = dict[str, np.ndarray]
# From one of our layers to the modules of transformers that it joins. {i} is a block's number.
Modules = Mapping[str, tuple[str, ...]]

TOKEN_TABLE = "embeddings.tokens.table"


class WeightRow(NamedTuple):
    """One of our arrays: their tensors, each of `shape`, stacked."""

    ours: str
    theirs: tuple[str, ...]
    shape: tuple[int, ...]
    transpose: bool = False  # PyTorch keeps a linear weight as [out, in]


class _Parameter(NamedTuple):
    ours: str
    theirs: str
    shape: tuple[int, ...]  # of all their tensors, stacked
    transpose: bool = False


_Layers = dict[str, list[_Parameter]]


def body_rows(modules: Modules, architecture: Architecture) -> list[WeightRow]:
    """Return the rows of every weight that pre-training made and each task needs."""
    outer = _outer_layers(architecture)
    if architecture.decoder:
        outer |= _outer_decoder_layers(architecture, outer)
    rows = _rows(outer, modules)
    for number in range(1 if architecture.shares_layers else architecture.num_layers):
        layers = _block_layers("block_{i}", architecture)
        if not architecture.has_attention_norm(number):
            del layers["block_{i}.attention.norm"]
        rows += _rows(layers, modules, number)
    if architecture.decoder:
        layers = _block_layers("decoder_{i}", architecture) | _cross_attention_layers(architecture)
        for number in range(architecture.decoder.num_layers):
            rows += _rows(layers, modules, number)
    return rows


def head_rows(
    modules: Modules, architecture: Architecture, head: HeadLayers, outputs: int
) -> list[WeightRow]:
    """Return the rows of a head that has `outputs` logits."""
    width = architecture.width
    layers: _Layers = {}
    if head.dense:
        layers["head.dense"] = _linear(width, width, head.dense.has_bias)
    if head.dense and head.dense.has_norm:
        layers["head.norm"] = _norm(width, architecture.norm.has_bias)
    layers["head.logits"] = _linear(width, outputs, has_bias=True)
    return _rows(layers, modules)


def masked_lm_rows(
    modules: Modules, architecture: Architecture, head: HeadLayers
) -> list[WeightRow]:
    """Return the rows of a head whose logits come from the token table, and a bias of its own."""
    assert head.dense
    embeddings = architecture.embeddings
    layers = {
        "head.dense": _linear(architecture.width, embeddings.width, head.dense.has_bias),
        "head.norm": _norm(embeddings.width, architecture.norm.has_bias),
        "head.words": [_Parameter("bias", "bias", (embeddings.vocab_size,))],
    }
    return _rows(layers, modules)


def embedder_rows(embedder: EmbedderLayers, outputs: int) -> list[WeightRow]:
    """Return the rows of an embedder's layers, and of a last one with `outputs` logits."""
    layers: _Layers = {}
    modules = {}
    for number, layer in embedder.numbered_layers.items():
        if isinstance(layer, VectorNorm):
            layers[f"head.norm_{number}"] = _norm(layer.width, has_bias=True)
            modules[f"head.norm_{number}"] = (f"{module_folder(number, VectorNorm)}.norm",)
        if not isinstance(layer, Projection):
            continue
        name = f"head.dense_{number}"
        layers[name] = _linear(layer.input_width, layer.width, layer.has_bias)
        modules[name] = (f"{module_folder(number)}.linear",)
        if layer.has_residual and layer.input_width != layer.width:
            layers[f"{name}.residual"] = _linear(layer.input_width, layer.width, has_bias=False)
            modules[f"{name}.residual"] = (f"{module_folder(number)}.residual",)
    if outputs:
        has_bias = embedder.classifier(outputs).has_bias
        layers["head.logits"] = _linear(embedder.width, outputs, has_bias)
        modules["head.logits"] = (f"{module_folder(embedder.classifier_number)}.linear",)
    return _rows(layers, modules)


def to_ours(rows: list[WeightRow], tensors: Arrays) -> Arrays:
    """Return our arrays. `tensors` is emptied on the way, so that no weight is held twice."""
    arrays = {}
    for row in rows:
        parts = [tensors.pop(name) for name in row.theirs]
        stacked = np.concatenate(parts) if len(parts) > 1 else parts[0]
        arrays[row.ours] = stacked.T if row.transpose else stacked
    return arrays


def lay_out_as_ours(rows: list[WeightRow], tensors: Arrays) -> None:
    """Reorder the tensors in memory, not their values, so that `to_ours` has less to copy."""
    for row in rows:
        if row.transpose:
            for name in row.theirs:
                tensors[name] = np.asfortranarray(tensors[name])


def to_theirs(rows: list[WeightRow], arrays: Arrays) -> Arrays:
    """Return transformers' tensors. `arrays` is emptied on the way."""
    tensors: Arrays = {}
    for row in rows:
        array = arrays.pop(row.ours)
        parts = np.split(array.T if row.transpose else array, len(row.theirs))
        for name, part in zip(row.theirs, parts, strict=True):
            # safetensors writes a transposed view scrambled.
            tensors[name] = np.ascontiguousarray(part)
    return tensors


def _rows(layers: _Layers, modules: Modules, block: int | None = None) -> list[WeightRow]:
    rows = []
    for layer, parameters in layers.items():
        own_modules = [module.format(i=block) for module in modules[layer]]
        for parameter in parameters:
            ours = f"{layer.format(i=block)}.{parameter.ours}"
            theirs = tuple(f"{module}.{parameter.theirs}" for module in own_modules)
            shape = (parameter.shape[0] // len(theirs), *parameter.shape[1:])
            rows.append(WeightRow(ours, theirs, shape, parameter.transpose))
    return rows


def _outer_layers(architecture: Architecture) -> _Layers:
    """Return the layers that lie outside the blocks."""
    width = architecture.width
    embeddings = architecture.embeddings
    positions = architecture.positions
    norm = architecture.norm
    layers = {"embeddings.tokens": _table(embeddings.vocab_size, embeddings.width)}
    if positions.learned:
        layers["embeddings.positions"] = _table(positions.learned.rows, embeddings.width)
    if embeddings.num_segments:
        layers["embeddings.segments"] = _table(embeddings.num_segments, embeddings.width)
    if embeddings.has_norm:
        layers["embeddings.norm"] = _norm(embeddings.width, norm.has_bias)
    if architecture.projects_embeddings:
        layers["embeddings.project"] = _linear(embeddings.width, width, has_bias=True)
    if positions.relative:
        shape = (positions.relative.buckets, architecture.attention.num_heads)
        layers["embeddings.relative"] = [_Parameter("bias", "weight", shape)]
    if positions.disentangled:
        layers["embeddings.distances"] = _table(2 * positions.disentangled.buckets, width)
    if positions.disentangled and positions.disentangled.has_norm:
        layers["embeddings.distances.norm"] = _norm(width, norm.has_bias)
    if architecture.convolution:
        layers["block_0.convolution"] = [
            _Parameter("filters", "weight", (width, width, architecture.convolution.size)),
            _Parameter("bias", "bias", (width,)),
        ]
        layers["block_0.convolution.norm"] = _norm(width, norm.has_bias)
    if norm.comes_first:
        layers["final.norm"] = _norm(width, norm.has_bias)
    return layers


def _outer_decoder_layers(architecture: Architecture, outer: _Layers) -> _Layers:
    """A decoder has its own copy of the encoder's `outer` layers for positions and norms."""
    assert architecture.decoder
    copies = {
        "embeddings.positions": "targets.positions",
        "embeddings.relative": "targets.relative",
        "embeddings.norm": "targets.norm",
        "final.norm": "last.norm",
    }
    layers = {own: outer[name] for name, own in copies.items() if name in outer}
    if architecture.generates and not architecture.decoder.is_tied:
        # Kept as [out, in], like the token table that it stands in for.
        layers["head.logits"] = _linear(
            architecture.width, architecture.embeddings.vocab_size, has_bias=False, transpose=False
        )
    return layers


def _block_layers(block: str, architecture: Architecture) -> _Layers:
    width = architecture.width
    attention = architecture.attention
    ffn = architecture.feed_forward
    return {
        f"{block}.attention.qkv": _linear(width, 3 * attention.width, attention.has_bias),
        f"{block}.attention.out": _linear(attention.width, width, attention.has_bias),
        f"{block}.attention.norm": _norm(width, architecture.norm.has_bias),
        f"{block}.ffn.up": _linear(width, ffn.up_width, ffn.has_up_bias),
        # The model keeps this kernel as [out, in]. `Linear` says why.
        f"{block}.ffn.down": _linear(ffn.width, width, ffn.has_bias, transpose=False),
        f"{block}.ffn.norm": _norm(width, architecture.norm.has_bias),
    }


def _cross_attention_layers(architecture: Architecture) -> _Layers:
    width = architecture.width
    attention = architecture.attention
    return {
        "decoder_{i}.cross.norm": _norm(width, architecture.norm.has_bias),
        "decoder_{i}.cross.query": _linear(width, attention.width, attention.has_bias),
        "decoder_{i}.cross.kv": _linear(width, 2 * attention.width, attention.has_bias),
        "decoder_{i}.cross.out": _linear(attention.width, width, attention.has_bias),
    }


def _table(rows: int, width: int) -> list[_Parameter]:
    return [_Parameter("table", "weight", (rows, width))]


def _norm(width: int, has_bias: bool) -> list[_Parameter]:
    parameters = [_Parameter("gamma", "weight", (width,))]
    if has_bias:
        parameters.append(_Parameter("beta", "bias", (width,)))
    return parameters


def _linear(inputs: int, outputs: int, has_bias: bool, transpose: bool = True) -> list[_Parameter]:
    parameters = [_Parameter("kernel", "weight", (outputs, inputs), transpose)]
    if has_bias:
        parameters.append(_Parameter("bias", "bias", (outputs,)))
    return parameters


def checksum_of(tensors: Iterable[np.ndarray], preamble: bytes = b"") -> str:
    checksum = zlib.crc32(preamble)
    for tensor in tensors:
        checksum = zlib.crc32(np.ascontiguousarray(tensor).data, checksum)
    return f"{checksum:08x}"
