"""The settings that sentence-transformers keeps beside an encoder, read and written.

Every key that changes a result is honoured, or refused by name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tfbert._base.errors import TfbertError, listing
from tfbert._checkpoints.formats.stored import AGAIN
from tfbert._checkpoints.json_files import read_json, read_json_list
from tfbert._families.config_fields import ConfigFields

MODULES = "modules.json"
EMBEDDER = "SentenceTransformer"
CROSS_ENCODER = "CrossEncoder"
# Of config.json, where older versions kept a cross-encoder's activation.
CROSS_ENCODER_FIELDS = ("sentence_transformers", "sbert_ce_default_activation_function")
SETFIT_HEAD = "model_head.pkl"
MODEL_CONFIG = "config_sentence_transformers.json"
_OLD_KINDS = ("roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
ENCODER_CONFIGS = tuple(f"sentence_{kind}_config.json" for kind in ("bert", *_OLD_KINDS))
_ENCODER_KEYS = (
    *("max_seq_length", "do_lower_case", "transformer_task", "modality_config"),
    *("module_output_name", "unpad_inputs", "backend", "cache_dir"),
    *("model_args", "tokenizer_args", "config_args"),
    *("model_kwargs", "processor_kwargs", "config_kwargs"),
)
_TOKENIZER_OPTIONS = (
    *("model_max_length", "truncation_side", "do_lower_case", "strip_accents"),
    *("tokenize_chinese_chars", "add_prefix_space", "split_special_tokens"),
)
# These say only how to load or pad, or in which precision to compute.
_IDLE_OPTIONS = (
    *("trust_remote_code", "use_fast", "padding_side", "clean_up_tokenization_spaces"),
    *("dtype", "torch_dtype", "attn_implementation", "add_pooling_layer", "use_safetensors"),
    *("safe_serialization", "device_map", "low_cpu_mem_usage"),
)
_SCORE_ACTIVATIONS = {
    "linear": "torch.nn.modules.linear.Identity",
    "sigmoid": "torch.nn.modules.activation.Sigmoid",
}
_SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")
_DOCUMENT_PROMPTS = ("document", "passage", "corpus")


@dataclass(frozen=True)
class SentenceSettings:
    """How an embedder or a cross-encoder is given its texts, and how vectors are compared."""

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


def optional_fields(path: Path, source: str) -> ConfigFields:
    return ConfigFields(read_json(path) if path.is_file() else {}, source)


def listed_modules(folder: Path, source: str) -> list[tuple[str, Path]]:
    """Return the class and the folder of each module in modules.json, if there is that file."""
    if not (folder / MODULES).is_file():
        return []
    entries = read_json_list(folder / MODULES)
    if not all(isinstance(entry, dict) for entry in entries):
        raise TfbertError(f"the {MODULES} of {source} lists no modules. {AGAIN}")
    names = (Path(str(entry.get("path"))).name for entry in entries)
    folders = [folder / name.replace("..", "") for name in names]
    return [(str(entry.get("type")), own) for entry, own in zip(entries, folders, strict=True)]


def encoder_folder(folder: Path, source: str) -> Path:
    """Return where the encoder's own files lie. Older versions gave them a subfolder."""
    modules = listed_modules(folder, source)
    return modules[0][1] if modules else folder


def sentence_kind(folder: Path) -> str | None:
    """Return the class that sentence-transformers saved in a folder, if it saved any."""
    if not (folder / MODULES).is_file():
        return None
    return str(optional_fields(folder / MODEL_CONFIG, "").get("model_type", EMBEDDER))


def config_overrides(folder: Path, source: str) -> dict[str, Any]:
    """Return the fields that sentence-transformers lays over the encoder's config.json."""
    given = _arguments(_encoder_config(folder, source), "config_args", "config_kwargs", source)
    return {name: value for name, value in given.items() if name != "trust_remote_code"}


def tokenizer_options(folder: Path, source: str) -> dict[str, Any]:
    """Return the same for its tokenizer_config.json."""
    encoder = _encoder_config(folder, source)
    given = _arguments(encoder, "tokenizer_args", "processor_kwargs", source)
    return {name: given[name] for name in _TOKENIZER_OPTIONS if name in given}


def read_sentence_settings(folder: Path, source: str) -> SentenceSettings:
    if sentence_kind(folder) is None:
        return SentenceSettings()
    config = _encoder_config(folder, source)
    _refuse_unknown_settings(config, source)
    encoder = ConfigFields(config | tokenizer_options(folder, source), source)
    model = optional_fields(folder / MODEL_CONFIG, source)
    prompts = model.get("prompts") or {}
    if not isinstance(prompts, dict) or not all(
        isinstance(prompt, str | None) for prompt in prompts.values()
    ):
        raise model.refuse("prompts", "they must be texts, each under a name")
    if model.get("default_prompt_name") not in (None, *prompts):
        raise model.refuse("default_prompt_name", "it has no such prompt")
    similarity = "cosine"
    if model.get("similarity_fn_name") is not None:
        similarity = model.choice("similarity_fn_name", *_SIMILARITIES)
    return SentenceSettings(
        max_length=encoder.optional_count(encoder.spelling("max_seq_length", "model_max_length")),
        lower_cases=bool(config.get("do_lower_case")),
        prompts={name: prompt or "" for name, prompt in prompts.items()},
        default_prompt_name=model.get("default_prompt_name"),
        similarity=similarity,
    )


def score_activation(folder: Path, config: Mapping[str, Any], source: str, outputs: int) -> str:
    """Return what CrossEncoder applies to the logits. The newest place that names one wins."""
    newer, older = (config.get(name) for name in CROSS_ENCODER_FIELDS)
    named = [newer.get("activation_fn") if isinstance(newer, dict) else None, older]
    if sentence_kind(folder) == CROSS_ENCODER:
        named.insert(0, optional_fields(folder / MODEL_CONFIG, source).get("activation_fn"))
    path = next(filter(None, named), None)
    if path is None:
        return "sigmoid" if outputs == 1 else "linear"
    return activation_named(
        ConfigFields({"activation_fn": path}, source), "activation_fn", _SCORE_ACTIVATIONS
    )


def activation_named(fields: ConfigFields, name: str, known: Mapping[str, str]) -> str:
    """Return our name for the PyTorch class in a field. `known` has their paths by our names."""
    by_class = {path.rpartition(".")[2]: ours for ours, path in known.items()}
    path = str(fields.get(name))
    activation = by_class.get(path.rpartition(".")[2])
    if activation is None or not path.startswith("torch."):
        raise fields.refuse(name, f"tfbert has {listing(by_class)}")
    return activation


def activation_field(activation: str) -> dict[str, Any]:
    """Return the entry of config.json by which CrossEncoder applies this to the logits."""
    return {CROSS_ENCODER_FIELDS[0]: {"activation_fn": _SCORE_ACTIVATIONS[activation]}}


def settings_files(settings: SentenceSettings, kind: str, has_head: bool) -> dict[str, Any]:
    """Return the files' contents by their names. `has_head` is about the first module alone."""
    encoder = {"max_seq_length": settings.max_length, "do_lower_case": settings.lower_cases}
    task = {"transformer_task": "sequence-classification"} if has_head else {}
    model = {
        "model_type": kind,
        "prompts": dict(settings.prompts),
        "default_prompt_name": settings.default_prompt_name,
        "similarity_fn_name": settings.similarity,
    }
    return {ENCODER_CONFIGS[0]: encoder | task, MODEL_CONFIG: model}


def _encoder_config(folder: Path, source: str) -> dict[str, Any]:
    if sentence_kind(folder) is None:
        return {}
    paths = (encoder_folder(folder, source) / name for name in ENCODER_CONFIGS)
    return next(filter(None, (read_json(path) for path in paths if path.is_file())), {})


def _arguments(config: dict[str, Any], old: str, new: str, source: str) -> dict[str, Any]:
    name = old if old in config else new
    arguments = config.get(name) or {}
    if not isinstance(arguments, dict):
        raise ConfigFields(config, source).refuse(name, "it must hold settings by their names")
    return arguments


def _refuse_unknown_settings(config: dict[str, Any], source: str) -> None:
    encoder = ConfigFields(config, source)
    encoder.refuse_if_set(*(name for name in config if name not in _ENCODER_KEYS))
    encoder.choice("transformer_task", "feature-extraction", "sequence-classification")
    modalities = config.get("modality_config")
    usual = [
        {"text": {"method": "forward", "method_output_name": output}}
        for output in ("last_hidden_state", "logits")
    ]
    if modalities and modalities not in usual:
        raise encoder.refuse("modality_config", "tfbert reads plain text, to the last layer")
    for names, known in (
        (("tokenizer_args", "processor_kwargs"), _TOKENIZER_OPTIONS),
        (("model_args", "model_kwargs"), ()),
    ):
        arguments = _arguments(config, *names, source)
        fields = ConfigFields(arguments, source)
        fields.choice("padding_side", "right")
        unknown = sorted(arguments.keys() - {*known, *_IDLE_OPTIONS})
        if unknown:
            raise fields.refuse(unknown[0], f"tfbert does not support that among the {names[0]}")
