"""One export: refuse what cannot work, write to a temporary place, check, and publish."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tfbert import __version__
from tfbert._base.console import say, stage, warn
from tfbert._base.errors import TfbertError, listing, nearest
from tfbert._base.files import to_json, user_path
from tfbert._base.options import option
from tfbert._base.stored_formats import VERSION
from tfbert._inference.loaded_model import LoadedModel
from tfbert.export._check import run_export
from tfbert.export._comparison import compare
from tfbert.export._formats import FORMATS, Format
from tfbert.export._formats.base import MANIFEST
from tfbert.export._place import Place
from tfbert.export._probes import make_probes
from tfbert.export._rows import Data, Rows, eval_rows, given_rows
from tfbert.export._source import FormatOptions, Source


def choose_format(
    name: str | None, out: str | os.PathLike[str], options: FormatOptions
) -> type[Format]:
    by_suffix = {kind.suffix: kind.name for kind in FORMATS.values() if kind.suffix}
    name = name or by_suffix.get(Path(out).suffix)
    if name not in FORMATS:
        problem = f"unknown format {name!r}.{nearest(name, FORMATS)}" if name else "no format."
        raise TfbertError(f"{problem} Set {option('format')} to one of {listing(FORMATS)}.")
    for own, value in asdict(options).items():
        if value != getattr(FormatOptions, own) and own not in FORMATS[name].options:
            owners = " or ".join(kind.name for kind in FORMATS.values() if own in kind.options)
            raise TfbertError(f"{option(own)} is for {owners}, and not {name}. Remove it.")
    return FORMATS[name]


def export(
    model: LoadedModel,
    out: str | os.PathLike[str],
    kind: type[Format],
    options: FormatOptions,
    *,
    pair: bool,
    data: Data | None,
    accept_differences: bool,
    overwrite: bool,
) -> dict[str, Any]:
    """Return the manifest, with the export's path, its size and the lines that load it."""
    if pair and model.reads_single_texts:
        raise TfbertError(f"this model was trained on single texts. Remove {option('pair', True)}.")
    source = Source.of(model.spec, model.preprocessor, pair or model.reads_pairs)
    source.preprocessor.require_fit(source.pairs)
    target = kind(source, options)
    shown = user_path(out)
    place = Place(Path(os.path.normpath(shown.absolute())), kind)
    target.refuse_impossible(shown)
    _require_same_preprocessing(target, accept_differences)
    place.require_free(overwrite, source.checkpoint.folder)
    rows = _rows(model, target, data)
    given = rows.examples if rows else []
    probes = make_probes(source.pairs, source.max_length, given, source.preprocessor.text_to_fill)
    probes = probes if kind.reads_empty_second_text else probes.without_empty_second_texts()

    from tfbert._engine.runtime import hide_gpus

    hide_gpus()
    with place.staged() as temporary:
        with stage("Writing", f"the {kind.name} export"):
            target.write(temporary.path)
            extras = kind.extras(temporary.path)
            extras.mkdir(exist_ok=True)
            target.write_extras(extras)
        manifest = {
            "format_version": VERSION,
            "format": kind.name,
            "tfbert": __version__,
            "task": source.task.name,
            "labels": list(source.task.labels.names),
            "thresholds": list(source.task.labels.thresholds) or None,
            "min_confidence": source.task.labels.min_confidence,
            "max_length": source.max_length,
            "prefix": source.preprocessor.prefix,
            "max_target_length": source.preprocessor.generation.most_tokens or None,
            "pairs": source.pairs,
            "inputs": list(target.input_names.values()),
        }
        files = temporary.names()
        # The printed lines read their labels from it, in the check too.
        (extras / MANIFEST).write_text(to_json(manifest), encoding="utf-8")
        with stage("Checking", "it in a fresh process, without tfbert"):
            exported = run_export(target, temporary.path, probes.examples)
        check = compare(target, exported, probes, rows, accept_differences)
        manifest |= {"check": check, "files": files}
        (extras / MANIFEST).write_text(to_json(manifest, indent=2) + "\n", encoding="utf-8")
        place.require_free(overwrite, source.checkpoint.folder)  # minutes may have passed
    for note in target.notes:
        say("Note", note)
    return manifest | {
        "path": str(shown),
        "bytes": place.bytes,
        "usage": target.recipe(shown).shown(source.pairs),
    }


def _require_same_preprocessing(target: Format, accepted: bool) -> None:
    preprocessor = target.source.preprocessor
    generation = preprocessor.generation
    if preprocessor.fixed_long_texts not in (None, "head"):
        if not target.gives_records:
            cut = f"the export cuts a text at {preprocessor.max_length} tokens"
            say("Note", f"{cut}, unlike predict and a savedmodel")
        return
    if preprocessor.long_texts not in ("head", "blocks"):  # blocks are for training alone
        difference = f"only the head of a long text, and not its {preprocessor.long_texts}"
        words = (
            f"an export reads {difference}, so those over {preprocessor.max_length} tokens differ."
        )
    elif generation.beams > 1 and not target.searches:
        words = f"the {target.name} export writes greedily, and not with {generation.beams} beams."
    elif generation.limits_tokens and not target.searches:
        words = f"the {target.name} export has no least length, and no rule against repeats."
    else:
        return
    if not accepted:
        raise TfbertError(
            f"{words} Add {option('accept_differences', True)}, or use tfbert predict."
        )
    warn(words)


def _rows(model: LoadedModel, target: Format, data: Data | None) -> Rows | None:
    source = target.source
    if data is None:
        is_inexact = target.chosen.int8 or target.architecture != source.architecture
        rows = (
            eval_rows(source.checkpoint.run, source.task)
            if is_inexact and source.checkpoint.run
            else None
        )
    else:
        rows = given_rows(model, data)
    if rows and len(rows.examples[0]) != (2 if source.pairs else 1):
        raise TfbertError(
            "the data and the export must both hold single texts, or both pairs. Give other "
            f"{option('data')}, or change {option('pair', True)}."
        )
    return rows
