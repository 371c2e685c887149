"""From a hub id, a folder or a run to a checkpoint."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tfbert._base.errors import TfbertError, clip, listing
from tfbert._base.options import option
from tfbert._base.urls import store_url
from tfbert._checkpoints.adapter import Adapter, base_model
from tfbert._checkpoints.assumed import assumptions, guess_model_type
from tfbert._checkpoints.checkpoint import Checkpoint
from tfbert._checkpoints.folder import ADAPTER_CONFIG, ModelFolder
from tfbert._checkpoints.formats.weights import has_weights
from tfbert._checkpoints.hub import Repository, local_folder
from tfbert._checkpoints.inference_config import InferenceConfig
from tfbert._checkpoints.json_files import read_json
from tfbert._checkpoints.other_heads import other_head
from tfbert._checkpoints.preset import Preset, is_preset
from tfbert._checkpoints.sentence_files import MODULES, optional_fields, tokenizer_options
from tfbert._checkpoints.tensors import (
    by_standard_name,
    is_output_tied,
    require_body,
    with_shared_table,
)
from tfbert._checkpoints.tokenizer import CheckpointTokenizer, open_tokenizer
from tfbert._checkpoints.tokenizer_fit import check_fit, has_capitals, lower_cases
from tfbert._families.architecture import Architecture
from tfbert._families.config_fields import UNSUPPORTED_FIELDS, ConfigFields
from tfbert._families.family import Family
from tfbert._families.registry import FAMILIES


class _Found(NamedTuple):
    model_folder: ModelFolder
    files: set[str]  # the names of all of them, downloaded or not
    commit: str | None  # on the hub


def open_checkpoint(model: str, revision: str | None = None, weights: bool = True) -> Checkpoint:
    """Open a hub id, a folder or a run. Unless `weights`, no weights are downloaded or listed."""
    model_folder, files, commit = _find(model, revision, weights)
    if (model_folder.encoder_folder / ADAPTER_CONFIG).is_file():
        model_folder = _with_base_model(model_folder, weights)
    config, family, architecture = _read_config(model_folder)
    stored = by_standard_name(model_folder.tensors(family), family) if weights else {}
    # Our modular runs store an empty classifier, so that transformers makes no random one.
    if "tfbert" in config and MODULES in files:
        stored = {name: tensor for name, tensor in stored.items() if tensor.shape != (0,)}
    if weights and architecture.decoder:
        stored = with_shared_table(stored, family)
        decoder = replace(architecture.decoder, is_tied=is_output_tied(stored, family))
        has_decoder = MODULES not in files or any("decoder." in name for name in stored)
        architecture = replace(architecture, decoder=decoder if has_decoder else None)
    head = other_head(config, stored, files)
    if weights:
        require_body(stored, family, architecture, model, head)

    tokenizer, keeps_capitals = _open_tokenizer(model_folder, config)
    if architecture.decoder:  # BART's summarizers have no embedding for <mask>
        tokenizer = tokenizer.without_mask_at(architecture.embeddings.vocab_size)
    # Published files belong together, and a run's were checked when it was trained.
    is_trusted = bool(commit or "tfbert" in config or config.get("trust_tokenizer"))
    check_fit(tokenizer, architecture, config, model, is_trusted)
    is_h5 = any(tensor.file.suffix == ".h5" for tensor in stored.values())
    is_converted = is_h5 or keeps_capitals or not model_folder.owns_config
    return Checkpoint(
        source=model,
        folder=model_folder.folder,
        commit=commit,
        config=config,
        generation_config=model_folder.generation_config() if architecture.decoder else {},
        family=family,
        architecture=architecture.reading_segments(tokenizer.gives_segments),
        stored=stored,
        tokenizer=tokenizer,
        inference_config=InferenceConfig.read(config, model_folder.folder / "config.json"),
        assumed=tuple(assumptions(model_folder, config, family, stored, tokenizer)),
        is_native=not is_converted and "model_type" in model_folder.config(),
        owns_config=model_folder.owns_config and not (commit or store_url(model)),
        other_head=head,
    )


def named_family(model: str, revision: str | None) -> Family | None:
    """Return the family that a model's config.json names. Nothing else is downloaded."""
    folder = local_folder(model) or Repository(model, revision).folder
    return FAMILIES.get(str(read_json(folder / "config.json").get("model_type")))


def _find(model: str, revision: str | None, weights: bool) -> _Found:
    local = local_folder(model)
    if local and revision:
        raise TfbertError(
            f"{model} is a folder, which has no revisions. Remove {option('revision')}."
        )
    if local:
        return _Found(_model_folder(local, model), {file.name for file in local.glob("*")}, None)
    repository = Repository(model, revision)
    model_folder = _model_folder(repository.folder, model)
    config = optional_fields(repository.folder / "config.json", model)
    if config.get("model_type") or config.get("class_name"):
        _read_config(model_folder)  # so that an unusable model is refused before it is downloaded
    files = {file.name for file in repository.folder.glob("*")}

    def needed(names: list[str]) -> list[str]:
        files.update(names)  # a file that is not downloaded may still show what the model is
        return replace(model_folder, folder=repository.folder).needed(names, weights)

    repository.fetch(needed)
    return _Found(replace(model_folder, folder=repository.folder), files, repository.commit)


def _model_folder(folder: Path, source: str) -> ModelFolder:
    return Preset(folder, source) if is_preset(folder) else ModelFolder(folder, source)


def _with_base_model(adapter: ModelFolder, weights: bool) -> Adapter:
    """The base is any full weights beside the adapter, or else the model that its config names."""
    folder = adapter.encoder_folder
    if has_weights([file.name for file in folder.iterdir()]):
        return Adapter(adapter.folder, adapter.source, base=adapter)
    name, revision = base_model(folder, adapter.source)
    try:
        base = _find(name, revision, weights).model_folder
    except TfbertError as error:
        raise TfbertError(
            f"{adapter.source} is an adapter for {clip(name, 200)}, and {error}"
        ) from None
    return Adapter(adapter.folder, adapter.source, base)


def _read_config(model_folder: ModelFolder) -> tuple[dict[str, Any], Family, Architecture]:
    config = model_folder.config()
    source = model_folder.source
    config.setdefault("model_type", guess_model_type(config, FAMILIES))
    model_type = config["model_type"]
    if model_type is None:
        raise TfbertError(
            f"the config.json of {source} names no model_type. Add one of "
            f"{listing(FAMILIES, most=len(FAMILIES))}."
        )
    if str(model_type) not in FAMILIES:
        raise TfbertError(
            f"{source} has the model type {model_type!r}, which tfbert does not support. "
            f"Choose a model of one of these types: {listing(FAMILIES, most=len(FAMILIES))}."
        )
    fields = ConfigFields(config, source)
    fields.refuse_if_set(*UNSUPPORTED_FIELDS)
    family = FAMILIES[model_type]
    if not family.had_remote_code:
        fields.refuse_if_set("auto_map")
    return config, family, family.read_config(fields)


def _open_tokenizer(
    model_folder: ModelFolder, config: dict[str, Any]
) -> tuple[CheckpointTokenizer, bool]:
    """Return the tokenizer, and whether it keeps capitals that transformers would lower-case."""
    folder = model_folder.tokenizer_folder()
    options = tokenizer_options(model_folder.folder, model_folder.source)
    tokenizer = open_tokenizer(folder, config, model_folder.source, **options)
    if options or (folder / "tokenizer_config.json").is_file() or config.get("trust_tokenizer"):
        return tokenizer, False
    uncut = tokenizer.cut_at(None)
    if lower_cases(uncut) and has_capitals(uncut.get_vocab()):
        return open_tokenizer(folder, config, model_folder.source, do_lower_case=False), True
    return tokenizer, False
