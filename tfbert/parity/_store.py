"""The output folder. Finished stages are kept in it, so that an interrupted run can resume."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from pydantic import JsonValue

from tfbert._base.console import say
from tfbert._base.errors import TfbertError, listing
from tfbert._base.files import remove, to_json, write_text
from tfbert._base.stored_formats import stamped, upgraded
from tfbert._config.run_config import DEFAULTS
from tfbert._contracts.job import Job
from tfbert.parity._json import as_stored, from_plain, to_plain
from tfbert.parity._report import About

T = TypeVar("T")

_ENTRIES = ("stages", "logs", "report.json", "report.html", "report.md")


def check_folder(out: Path) -> None:
    """Refuse a folder in which parity would replace files that it did not write."""
    has_entries = any((out / name).exists() for name in _ENTRIES)
    is_report = (out / "stages" / "job.json").exists()
    if out.is_file() or (has_entries and not is_report):
        raise TfbertError(
            f"{out} holds something other than a parity report. Choose another --out."
        )


def job_identity(job: Job, about: About) -> dict[str, JsonValue]:
    """Return all that a stage's result depends on, other than the stage's own options."""
    digests = {"data": _data_digest(job), "weights": _weights_digest(job)}
    return as_stored(asdict(job.config) | about.versions | asdict(about.hardware) | digests)


class Store:
    """The files in stages/: one for the job, and one for each finished result."""

    def __init__(self, out: Path, identity: Mapping[str, JsonValue], overwrite: bool) -> None:
        """Keep the results in `out` if they are this job's. Clear the folder if it has none."""
        self._folder = out / "stages"
        earlier = self._read("job")
        has_results = any(path.stem != "job" for path in self._folder.glob("*.json"))
        if earlier and has_results and not overwrite:
            _require_same_job(earlier["job"], identity, out)
            return
        for name in _ENTRIES:
            remove(out / name)
        self._write("job", job=identity)

    def has(self, name: str, options: object = None) -> bool:
        """Return whether a result is stored that was measured with these options."""
        stored = self._read(name)
        return stored is not None and stored["options"] == to_plain(options)

    def get_or_measure(
        self, name: str, kind: type[T], measure: Callable[[], T], options: object = None
    ) -> T:
        """Return the stored result, after measuring and storing it if there is none."""
        if self.has(name, options):
            say("Kept", f"{name}, from an earlier run (--overwrite measures it again)")
        else:
            self._write(name, options=to_plain(options), result=to_plain(measure(), kind))
        # A new result is read back too, so that a resumed run writes the same report.
        stored = self._read(name) or {}
        try:
            return from_plain(kind, stored.get("result"))
        except ValueError:
            raise TfbertError(
                f"{self._path(name)} is damaged. Delete it to measure {name} again."
            ) from None

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def _read(self, name: str) -> Any:
        """Return a file's JSON object, or None if the file is absent or holds none."""
        try:
            stored = dict(json.loads(self._path(name).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return upgraded(stored, self._path(name))

    def _write(self, name: str, **content: object) -> None:
        write_text(self._path(name), to_json(stamped(content)))


def _require_same_job(
    earlier: Mapping[str, JsonValue], identity: Mapping[str, JsonValue], out: Path
) -> None:
    changed = []
    for name, value in identity.items():
        # A setting that an earlier release did not have stood at its default.
        before = earlier[name] if name in earlier else as_stored(DEFAULTS.get(name))
        if before != value:
            changed.append(name)
    if changed:
        raise TfbertError(
            f"{out} holds results for another job ({listing(changed)} changed). "
            "Choose another --out, or add --overwrite."
        )


def _data_digest(job: Job) -> str:
    digest = hashlib.sha256()
    for split in filter(None, (job.train, job.eval)):
        for array in (split.tokens.ids, split.tokens.lengths, *split.target_arrays):
            digest.update(array.tobytes())
    return digest.hexdigest()


def _weights_digest(job: Job) -> str:
    """Return a digest of the checkpoint's config, and of its files' names and times."""
    checkpoint = job.spec.checkpoint
    paths = {tensor.file for tensor in checkpoint.stored.values()}
    files = sorted({(path.name, path.stat().st_mtime_ns) for path in paths})
    return hashlib.sha256(repr((files, checkpoint.config)).encode()).hexdigest()
