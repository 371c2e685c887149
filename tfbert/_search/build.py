"""Make or update an index. Only documents whose id and text it has not seen are embedded."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from tfbert._base.console import counter, say
from tfbert._base.errors import TfbertError
from tfbert._base.extras import require_extra
from tfbert._base.options import option
from tfbert._inference.loaded_model import LoadedModel
from tfbert._search.corpus import Corpus, CorpusOutline, IdKind
from tfbert._search.nearest import write_clusters
from tfbert._search.retriever import Retriever, changes
from tfbert._search.store import (
    LOCK,
    MANIFEST,
    IndexManifest,
    IndexPart,
    as_rows,
    part_prefix,
    require_own_folder,
    write_part,
)

_STORED_SETTINGS = ("max_length", "long_texts", "prefix", "pooling")


def build_index(
    model: LoadedModel, corpus: Corpus, folder: Path, query_prefix: str | None, overwrite: bool
) -> IndexManifest:
    """With `overwrite` the index then has only these documents. Otherwise it keeps its others."""
    require_extra("search", "faiss", "an index")
    require_own_folder(folder)
    retriever = Retriever.of(model, query_prefix)
    outline = corpus.outline()
    with _writing(folder):
        is_update = (folder / MANIFEST).exists() and not overwrite
        earlier = IndexManifest.read(folder) if is_update else None
        published = [IndexPart.open(folder / name) for name in earlier.parts] if earlier else []
        id_kind = outline.id_kind
        if earlier:
            _require_same_model(folder, earlier, retriever)
            id_kind = _joined_ids(folder, earlier, published, outline)
            query_prefix = earlier.query_prefix if query_prefix is None else query_prefix
        prefix = part_prefix(retriever.identity)
        parts = published + _other_parts(folder, prefix, published)
        known = [part.documents.digests() for part in parts]
        is_new = ~np.isin(outline.digests, np.concatenate([outline.digests[:0], *known]))
        say("Index", f"{is_new.sum():,} documents to embed; {(~is_new).sum():,} are there already")
        parts += _embedded(retriever, corpus, is_new, folder, prefix)
        parts = _without_outdated(folder, prefix, parts, len(published), outline)
        clusters = write_clusters(folder, parts, retriever.similarity)
        checkpoint = model.spec.checkpoint
        settings = {
            name: model.settings[name] for name in _STORED_SETTINGS if name in model.settings
        }
        manifest = IndexManifest(
            model=model.location,
            settings=settings | ({"revision": checkpoint.commit} if checkpoint.commit else {}),
            query_prefix=query_prefix,
            identity=retriever.identity,
            id_kind=id_kind,
            documents=sum(len(part.rows) for part in parts),
            passages=sum(len(part.vectors) for part in parts),
            parts=[part.name for part in parts],
            lists=clusters.file if clusters else None,
            probes=clusters.probes if clusters else None,
            recall_at_10=clusters.recall if clusters else 1.0,
        )
        manifest.publish(folder)
    how = (
        f"approximate, with a recall@10 of {clusters.recall:.3f} on a sample of its passages"
        if clusters
        else "exact"
    )
    say(
        "Saved",
        f"{folder}: {manifest.documents:,} documents in {manifest.passages:,} passages; {how}",
    )
    return manifest


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK, timeout=0):
            yield
    except Timeout:
        raise TfbertError(
            f"another process is writing {folder}. Wait for it, or stop it."
        ) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TfbertError(
            f"cannot write the index in {folder}: {error.strerror or error}. Free some space, and "
            "build it again, which resumes it."
        ) from None


def _require_same_model(folder: Path, earlier: IndexManifest, retriever: Retriever) -> None:
    changed = changes(earlier.identity, retriever.identity)
    if changed:
        raise TfbertError(
            f"{folder} was built with {earlier.model}, from which this model differs in its "
            f"{changed}. Give the whole corpus with {option('overwrite', True)}, or choose another "
            f"{option('out')}."
        )


def _joined_ids(
    folder: Path, earlier: IndexManifest, published: list[IndexPart], outline: CorpusOutline
) -> IdKind:
    """Rows' numbers name the same documents only if the earlier corpus has just grown."""
    kinds = {earlier.id_kind, outline.id_kind}
    if "row" not in kinds:
        return outline.id_kind if len(kinds) == 1 else "text"
    old = np.concatenate([part.documents.digests() for part in published])
    if len(kinds) > 1 or not np.isin(old, outline.digests).all():
        raise TfbertError(
            f"without ids on both sides, these documents cannot be matched with those in {folder}. "
            f"Give the whole corpus with {option('overwrite', True)}, and name its ids with "
            f"{option('id')}."
        )
    return "row"


def _other_parts(folder: Path, prefix: str, published: list[IndexPart]) -> list[IndexPart]:
    """Return those of a build that was cut short, or of an index that is being overwritten."""
    names = {part.name for part in published}
    parts = []
    for path in sorted(folder.glob(f"{prefix}*.arrow")):
        if path.name not in names:
            with suppress(TfbertError):  # its documents are embedded again
                parts.append(IndexPart.open(path))
    return parts


def _embedded(
    retriever: Retriever, corpus: Corpus, is_new: np.ndarray, folder: Path, prefix: str
) -> list[IndexPart]:
    parts: list[IndexPart] = []
    if not is_new.any():
        return parts
    passed = 0
    with counter("Embedding", int(is_new.sum())) as advance:
        for documents in corpus:
            rows = np.flatnonzero(is_new[passed : passed + len(documents.ids)])
            passed += len(documents.ids)
            if rows.size:
                documents = documents.take(rows)
                passages = retriever.passages(documents.texts)
                parts.append(write_part(folder, prefix, as_rows(documents, passages)))
                advance(len(rows))
    return parts


def _without_outdated(
    folder: Path, prefix: str, parts: list[IndexPart], published: int, outline: CorpusOutline
) -> list[IndexPart]:
    """Keep the corpus's documents, and those of the first `published` parts that it lacks."""
    contents = np.concatenate([part.documents.digests() for part in parts])
    if not np.isin(outline.digests, contents).all():
        raise TfbertError("the corpus changed while it was read. Build the index again.")
    is_kept = np.isin(contents, outline.digests)
    if published:
        ids = np.concatenate([part.documents.id_digests() for part in parts[:published]])
        is_kept[: len(ids)] |= ~np.isin(ids, outline.id_digests)
    is_kept &= np.isin(np.arange(len(contents)), np.unique(contents, return_index=True)[1])
    ends = np.cumsum([len(part.rows) for part in parts])
    return [
        part if own.all() else write_part(folder, prefix, part.rows.filter(own))
        for part, own in zip(parts, np.split(is_kept, ends[:-1]), strict=True)
        if own.any()
    ]
