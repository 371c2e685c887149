"""The files that sentence-transformers keeps beside an encoder, read and written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.formats.stored import AGAIN, Stored
from tfbert._checkpoints.formats.weights import list_tensors
from tfbert._checkpoints.json_files import read_json, read_json_list
from tfbert._families.config_fields import ConfigFields
from tfbert._families.embedder import POOLINGS, EmbedderLayers, Projection, UnitLength, dense_folder

MODULES = "modules.json"
_ENCODER_CONFIG = "sentence_bert_config.json"
_MODEL_CONFIG = "config_sentence_transformers.json"
_MODULE_CONFIG = re.compile(r"\d+_\w+/config\.json")
_DENSE_WEIGHTS = re.compile(r"(\d+_Dense)/(model\.safetensors|pytorch_model\.bin)")
_SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")
_DOCUMENT_PROMPTS = ("document", "passage", "corpus")
_ACTIVATIONS = {
    "linear": "torch.nn.modules.linear.Identity",
    "tanh": "torch.nn.modules.activation.Tanh",
    "relu": "torch.nn.modules.activation.ReLU",
    "gelu": "torch.nn.modules.activation.GELU",
    "silu": "torch.nn.modules.activation.SiLU",
}


@dataclass(frozen=True)
class SentenceSettings:
    """How an embedder is given its texts, and how its vectors are compared."""

    max_length: int | None = None
    lower_cases: bool = False
    prompts: Mapping[str, str] = field(default_factory=dict)
    default_prompt_name: str | None = None
    similarity: str = "cosine"

    @property
    def default_prompt(self) -> str | None:
        return self.prompts.get(self.default_prompt_name or "") or None

    @property
    def query_prompt(self) -> str | None:
        return self.prompts.get("query") or self.default_prompt

    @property
    def document_prompt(self) -> str | None:
        found = filter(None, map(self.prompts.get, _DOCUMENT_PROMPTS))
        return next(found, self.default_prompt)

    def with_default_prompt(self, prompt: str | None) -> "SentenceSettings":
        if prompt is None or prompt == self.default_prompt:
            return self
        return replace(self, prompts={"default": prompt}, default_prompt_name="default")


def files_to_download(names: list[str], weights: bool) -> list[str]:
    if MODULES not in names:
        return []
    needed = [name for name in names if name in (MODULES, _ENCODER_CONFIG, _MODEL_CONFIG)]
    needed += filter(_MODULE_CONFIG.fullmatch, names)
    # Where a module has both kinds of file, the safetensors one comes last here, and stays.
    found = filter(None, map(_DENSE_WEIGHTS.fullmatch, sorted(names, reverse=True)))
    by_module = {match[1]: match[0] for match in found}
    return needed + (list(by_module.values()) if weights else [])


def read_sentence_settings(folder: Path, source: str) -> SentenceSettings:
    encoder = _fields(folder / _ENCODER_CONFIG, source)
    encoder.choice("transformer_task", "feature-extraction")
    encoder.refuse_if_set("query_length", "document_length", "processing_kwargs")
    model = _fields(folder / _MODEL_CONFIG, source)
    prompts = model.get("prompts") or {}
    if not isinstance(prompts, dict) or not all(
        isinstance(prompt, str | None) for prompt in prompts.values()
    ):
        raise model.refuse("prompts", "they must be texts, each under a name")
    if model.get("default_prompt_name") not in (None, *prompts):
        raise model.refuse("default_prompt_name", "it has no such prompt")
    max_length = encoder.optional_count("max_seq_length")
    similarity = "cosine"
    if model.get("similarity_fn_name") is not None:
        similarity = model.choice("similarity_fn_name", *_SIMILARITIES)
    return SentenceSettings(
        max_length=max_length,
        lower_cases=bool(encoder.get("do_lower_case")),
        prompts={name: prompt or "" for name, prompt in prompts.items()},
        default_prompt_name=model.get("default_prompt_name"),
        similarity=similarity,
    )


def read_modules(
    folder: Path, source: str, width: int, pooling: str | None, weights: bool
) -> tuple[EmbedderLayers, dict[str, Stored]]:
    """Return the layers on an encoder of `width`, and their tensors. `pooling` overrides theirs."""
    modules = _modules(folder, source)
    pooler = ConfigFields(read_json(modules[1][1] / "config.json"), source)
    poolings = (pooling,) if pooling else _poolings(pooler)
    embedder = EmbedderLayers(
        poolings=poolings,
        pooled_width=width * len(poolings),
        pools_prompt=bool(pooler.get("include_prompt", True)),
    )
    tensors: dict[str, Stored] = {}
    for kind, path in modules[2:]:
        fields = _fields(path / "config.json", source)
        for name in ("module_input_name", "module_output_name"):
            if fields.get(name) is not None:
                fields.choice(name, "sentence_embedding")
        layer = _projection(fields, embedder.width) if kind == "Dense" else UnitLength()
        if kind == "Dense" and weights:
            prefix = dense_folder(embedder.classifier_number)
            tensors |= {f"{prefix}.{each.name}": each for each in list_tensors(path, str(path))}
        embedder = replace(embedder, layers=(*embedder.layers, layer))
    model = _fields(folder / _MODEL_CONFIG, source)
    return replace(embedder, kept_width=model.optional_count("truncate_dim")), tensors


def json_files(
    embedder: EmbedderLayers, settings: SentenceSettings, outputs: int
) -> dict[str, Any]:
    """Return the contents of the files that describe an embedder, by their paths in its folder."""
    pooling: dict[str, Any] = {key: name in embedder.poolings for key, name in POOLINGS.items()}
    usual_order = tuple(name for name in POOLINGS.values() if name in embedder.poolings)
    if embedder.poolings != usual_order:  # only the newer form of the config has an order
        pooling = {"pooling_mode": embedder.poolings}
    pooling["word_embedding_dimension"] = embedder.pooled_width // len(embedder.poolings)
    pooling["include_prompt"] = embedder.pools_prompt
    files: dict[str, Any] = {"1_Pooling/config.json": pooling}
    modules = [("Transformer", ""), ("Pooling", "1_Pooling")]

    layers = embedder.numbered_layers
    if outputs:
        layers[embedder.classifier_number] = Projection(input_width=embedder.width, width=outputs)
    for number, layer in layers.items():
        if isinstance(layer, Projection):
            modules.append(("Dense", dense_folder(number)))
            files[f"{dense_folder(number)}/config.json"] = _dense_config(layer)
        else:
            modules.append(("Normalize", f"{number}_Normalize"))
    files[MODULES] = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(modules)
    ]
    files[_ENCODER_CONFIG] = {
        "max_seq_length": settings.max_length,
        "do_lower_case": settings.lower_cases,
    }
    files[_MODEL_CONFIG] = {
        "model_type": "SentenceTransformer",
        "prompts": dict(settings.prompts),
        "default_prompt_name": settings.default_prompt_name,
        "similarity_fn_name": settings.similarity,
        "truncate_dim": embedder.kept_width,
    }
    return files


def _fields(path: Path, source: str) -> ConfigFields:
    return ConfigFields(read_json(path) if path.is_file() else {}, source)


def _modules(folder: Path, source: str) -> list[tuple[str, Path]]:
    """Return each module's class and folder."""
    entries = read_json_list(folder / MODULES)
    if len(entries) < 2 or not all(isinstance(entry, dict) for entry in entries):
        raise TfbertError(f"the {MODULES} of {source} lists no encoder and pooling. {AGAIN}")
    modules = []
    for place, entry in enumerate(entries):
        name = str(entry.get("type"))
        kind = name.rpartition(".")[2]
        allowed = {0: ("Transformer",), 1: ("Pooling",)}.get(place, ("Dense", "Normalize"))
        if kind not in allowed or not name.startswith("sentence_transformers."):
            raise TfbertError(
                f"{source} has the module {listing([kind])} ({listing([name])}), which tfbert "
                "lacks. It runs Transformer and Pooling, followed by any Dense and Normalize. "
                "Choose another model."
            )
        modules.append((kind, folder / Path(str(entry.get("path"))).name))
    return modules


def _poolings(fields: ConfigFields) -> tuple[str, ...]:
    given = fields.get("pooling_mode")
    if given is None:
        return tuple(name for key, name in POOLINGS.items() if fields.get(key)) or ("mean",)
    names = given if isinstance(given, list) else [given]
    if not names or any(name not in POOLINGS.values() for name in names):
        raise fields.refuse("pooling_mode", f"tfbert has {listing(POOLINGS.values())}")
    return tuple(names)


def _projection(fields: ConfigFields, input_width: int) -> Projection:
    if fields.get("in_features") != input_width:
        raise fields.refuse("in_features", f"the vectors before that layer are {input_width} wide")
    by_class = {path.rpartition(".")[2]: ours for ours, path in _ACTIVATIONS.items()}
    name = str(fields.get("activation_function", _ACTIVATIONS["tanh"]))
    activation = by_class.get(name.rpartition(".")[2])
    if activation is None or not name.startswith("torch."):
        raise fields.refuse("activation_function", f"tfbert has {listing(by_class)}")
    return Projection(
        input_width=input_width,
        width=fields.count("out_features", 0),
        activation=activation,
        has_bias=bool(fields.get("bias", True)),
        has_residual=bool(fields.get("use_residual")),
    )


def _dense_config(layer: Projection) -> dict[str, Any]:
    config = {
        "in_features": layer.input_width,
        "out_features": layer.width,
        "bias": layer.has_bias,
        "activation_function": _ACTIVATIONS[layer.activation],
    }
    # Older versions do not know this field.
    return config | {"use_residual": True} if layer.has_residual else config
