"""The output folder. Finished stages are kept, so that an interrupted run goes on."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tfbert._base.console import say
from tfbert._base.errors import TfbertError, listing
from tfbert._base.files import remove, to_json, write_text
from tfbert._config.run_config import DEFAULTS, require_format
from tfbert._specs.job import Job

FORMAT_VERSION = 1  # of report.json and the files in stages/
_ENTRIES = ("stages", "logs", "report.json", "report.html", "report.md")


def check_folder(out: Path) -> None:
    taken = [name for name in _ENTRIES if (out / name).exists()]
    if out.is_file() or (taken and not (out / "stages" / "job.json").exists()):
        raise TfbertError(
            f"{out} holds something other than a parity report. Choose another --out."
        )


def identity(job: Job, facts: dict[str, Any]) -> dict[str, Any]:
    """All that a stage's result depends on, but for the stage's own options."""
    digest = hashlib.sha256()
    for part in filter(None, (job.train, job.eval)):
        for array in (part.tokens.ids, part.tokens.lengths, *part.supervision):
            digest.update(array.tobytes())
    checkpoint = job.spec.checkpoint
    files = sorted({(t.file.name, t.file.stat().st_mtime_ns) for t in checkpoint.stored.values()})
    weights = hashlib.sha256(repr((files, checkpoint.config)).encode())
    found = (
        asdict(job.config) | facts | {"data": digest.hexdigest(), "weights": weights.hexdigest()}
    )
    return json.loads(to_json(found))


class Store:
    def __init__(self, out: Path, job: dict[str, Any], overwrite: bool) -> None:
        self._stages = out / "stages"
        earlier = self._read("job")
        has_results = any(path.stem != "job" for path in self._stages.glob("*.json"))
        if earlier and has_results and not overwrite:
            # A setting that an earlier release did not have stood at its default.
            added = {name: DEFAULTS.get(name) for name in job.keys() - earlier["job"].keys()}
            before = json.loads(to_json(added)) | earlier["job"]
            if changed := [name for name in job if before.get(name) != job[name]]:
                raise TfbertError(
                    f"{out} holds results for another job ({listing(changed)} changed). "
                    "Choose another --out, or add --overwrite."
                )
            return
        for name in _ENTRIES:
            remove(out / name)
        self._write("job", {"job": job})

    def has(self, name: str, options: Any = None) -> bool:
        stored = self._read(name)
        return stored is not None and stored["options"] == options

    def keep(
        self, name: str, run: Callable[[], dict[str, Any]], options: Any = None
    ) -> dict[str, Any]:
        if self.has(name, options):
            say("Kept", f"{name}, from an earlier run (--overwrite measures it again)")
        else:
            self._write(name, {"options": options, "result": run()})
        return (self._read(name) or {})["result"]

    def _read(self, name: str) -> dict[str, Any] | None:
        path = self._stages / f"{name}.json"
        try:
            stored = dict(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        require_format(stored.get("format_version"), FORMAT_VERSION, path)
        return stored

    def _write(self, name: str, content: dict[str, Any]) -> None:
        write_text(
            self._stages / f"{name}.json", to_json({"format_version": FORMAT_VERSION, **content})
        )
