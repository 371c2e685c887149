"""sentence-transformers' modules after the encoder, read from their folders and written to them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.formats.stored import AGAIN, Stored
from tfbert._checkpoints.formats.weights import list_tensors
from tfbert._checkpoints.json_files import read_json
from tfbert._checkpoints.sentence_files import (
    CROSS_ENCODER,
    MODEL_CONFIG,
    MODULES,
    activation_named,
    listed_modules,
    optional_fields,
    sentence_kind,
)
from tfbert._families.config_fields import ConfigFields
from tfbert._families.embedder import (
    LAYER_CLASSES,
    POOLINGS,
    EmbedderLayers,
    Projection,
    UnitLength,
    VectorDropout,
    VectorLayer,
    VectorNorm,
    module_class,
    module_folder,
)

_ACTIVATIONS = {
    "linear": "torch.nn.modules.linear.Identity",
    "tanh": "torch.nn.modules.activation.Tanh",
    "relu": "torch.nn.modules.activation.ReLU",
    "gelu": "torch.nn.modules.activation.GELU",
    "sigmoid": "torch.nn.modules.activation.Sigmoid",
    "silu": "torch.nn.modules.activation.SiLU",
}
_VECTORS = "sentence_embedding"
_SCORES = "scores"  # the name under which a cross-encoder's last module gives its output


def read_modules(
    folder: Path, source: str, width: int, pooling: str | None, weights: bool
) -> tuple[EmbedderLayers, dict[str, Stored]]:
    """Return the layers on an encoder of `width`, and their tensors. `pooling` overrides theirs."""
    modules = _known_modules(folder, source)
    pooler = ConfigFields(read_json(modules[1][1] / "config.json"), source)
    poolings = (pooling,) if pooling else _poolings(pooler)
    embedder = EmbedderLayers(
        poolings=poolings,
        pooled_width=width * len(poolings),
        pools_prompt=bool(pooler.get("include_prompt", True)),
    )
    scores_pairs = sentence_kind(folder) == CROSS_ENCODER
    tensors: dict[str, Stored] = {}
    for kind, path in modules[2:]:
        fields = optional_fields(path / "config.json", source)
        is_scorer = scores_pairs and path == modules[-1][1]
        for name, wanted in (("input", _VECTORS), ("output", _SCORES if is_scorer else _VECTORS)):
            if fields.get(f"module_{name}_name") is not None:
                fields.choice(f"module_{name}_name", wanted)
        layer = _layer(kind, fields, embedder.width)
        if weights and isinstance(layer, Projection | VectorNorm):
            prefix = module_folder(embedder.classifier_number, type(layer))
            tensors |= {f"{prefix}.{each.name}": each for each in list_tensors(path, str(path))}
        if is_scorer and isinstance(layer, Projection):
            fields.refuse_if_set("use_residual")
            pooler.choice("include_prompt", True)
            return replace(embedder, scorer=layer), tensors
        embedder = replace(embedder, layers=(*embedder.layers, layer))
    if scores_pairs:
        raise TfbertError(f"the modules of {source} end in no Dense one for the scores. {AGAIN}")
    model = optional_fields(folder / MODEL_CONFIG, source)
    return replace(embedder, kept_width=model.optional_count("truncate_dim")), tensors


def module_files(embedder: EmbedderLayers | None, outputs: int) -> dict[str, Any]:
    """Return the contents of the files that describe the modules, by their paths."""
    files: dict[str, Any] = {}
    modules = [("Transformer", "")]
    if embedder:
        files["1_Pooling/config.json"] = _pooling_config(embedder)
        modules.append(("Pooling", "1_Pooling"))
        layers = embedder.numbered_layers
        if outputs:
            layers[embedder.classifier_number] = embedder.classifier(outputs)
        for number, layer in layers.items():
            path = module_folder(number, type(layer))
            modules.append((module_class(type(layer)), path))
            if not isinstance(layer, UnitLength):
                files[f"{path}/config.json"] = _layer_config(layer)
        if embedder.scorer:
            files[f"{modules[-1][1]}/config.json"]["module_output_name"] = _SCORES
    files[MODULES] = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(modules)
    ]
    return files


def _known_modules(folder: Path, source: str) -> list[tuple[str, Path]]:
    """Return each module's class, without its package, and its folder."""
    modules = []
    for place, (name, path) in enumerate(listed_modules(folder, source)):
        kind = name.rpartition(".")[2]
        allowed = {0: ("Transformer",), 1: ("Pooling",)}.get(place, LAYER_CLASSES)
        if kind not in allowed or not name.startswith("sentence_transformers."):
            raise TfbertError(
                f"{source} has the module {listing([kind])} ({listing([name])}), which tfbert "
                f"lacks. It runs Transformer, Pooling, and then any of {listing(LAYER_CLASSES)}. "
                "Choose another model."
            )
        modules.append((kind, path))
    if len(modules) < 2:
        raise TfbertError(f"the {MODULES} of {source} lists no encoder and pooling. {AGAIN}")
    return modules


def _layer(kind: str, fields: ConfigFields, width: int) -> VectorLayer:
    """`width` is that of the vectors before it."""
    if kind == "Normalize":
        return UnitLength()
    if kind == "Dropout":
        return VectorDropout(rate=fields.fraction("dropout", 0.2))
    size = "dimension" if kind == "LayerNorm" else "in_features"
    if fields.get(size) != width:
        raise fields.refuse(size, f"the vectors before that layer are {width} wide")
    if kind == "LayerNorm":
        return VectorNorm(width=width)
    fields = fields.with_defaults({"activation_function": _ACTIVATIONS["tanh"]})
    return Projection(
        input_width=width,
        width=fields.count("out_features", 0),
        activation=activation_named(fields, "activation_function", _ACTIVATIONS),
        has_bias=bool(fields.get("bias", True)),
        has_residual=bool(fields.get("use_residual")),
    )


def _layer_config(layer: Projection | VectorNorm | VectorDropout) -> dict[str, Any]:
    if isinstance(layer, VectorNorm):
        return {"dimension": layer.width}
    if isinstance(layer, VectorDropout):
        return {"dropout": layer.rate}
    config = {
        "in_features": layer.input_width,
        "out_features": layer.width,
        "bias": layer.has_bias,
        "activation_function": _ACTIVATIONS[layer.activation],
    }
    # Older versions do not know this field.
    return config | {"use_residual": True} if layer.has_residual else config


def _pooling_config(embedder: EmbedderLayers) -> dict[str, Any]:
    config: dict[str, Any] = {key: name in embedder.poolings for key, name in POOLINGS.items()}
    usual_order = tuple(name for name in POOLINGS.values() if name in embedder.poolings)
    if embedder.poolings != usual_order:  # only the newer form of the config has an order
        config = {"pooling_mode": embedder.poolings}
    config["word_embedding_dimension"] = embedder.pooled_width // len(embedder.poolings)
    config["include_prompt"] = embedder.pools_prompt
    return config


def _poolings(fields: ConfigFields) -> tuple[str, ...]:
    given = fields.get("pooling_mode")
    if given is None:
        return tuple(name for key, name in POOLINGS.items() if fields.get(key)) or ("mean",)
    names = given if isinstance(given, list) else [given]
    if not names or any(name not in POOLINGS.values() for name in names):
        raise fields.refuse("pooling_mode", f"tfbert has {listing(POOLINGS.values())}")
    return tuple(names)
