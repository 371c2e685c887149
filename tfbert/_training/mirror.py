"""A run whose folder is in an object store. It is written here, and copied there as it goes."""

import atexit
import shutil
import tempfile
from pathlib import Path

from tfbert._base.console import stage, warn
from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._base.stores import StoreFile, delete, list_files, require_bucket, upload

_FINISHED = "metrics.json"


class Mirror:
    def __init__(self, url: str, own_entries: tuple[str, ...]) -> None:
        """Only the files and folders that are named in `own_entries` are ever touched."""
        self.url = url
        self._own_entries = own_entries
        self._sent: dict[str, tuple[int, int] | None] = {}  # all that is there, by name
        self._keeps_copy = False
        self.path = Path(tempfile.mkdtemp(prefix="run-"))
        atexit.register(self._clean_up)

    def stored_files(self) -> list[StoreFile]:
        require_bucket(self.url)
        files = list_files(self.url)
        if [file.name for file in files] == [""]:
            raise TfbertError(f"{self.url} is a file. Choose another {option('out')}.")
        files = [file for file in files if file.name.split("/")[0] in self._own_entries]
        self._sent = dict.fromkeys(file.name for file in files)
        return files

    def fetch(self, files: list[StoreFile]) -> None:
        """Until metrics.json is there, model/ may be an earlier run's or a part of this one's."""
        with stage("Fetching", self.url):
            for file in files:
                if _FINISHED in self._sent or not file.name.startswith("model/"):
                    file.download(self.path / file.name)
                    self._sent[file.name] = self._stamp(file.name)

    def send(self) -> None:
        """Copy what has changed. The run looks finished only once everything else is there."""
        paths = (path for path in self.path.rglob("*") if path.is_file())
        names = {path.relative_to(self.path).as_posix() for path in paths}
        names = {name for name in names if not any(part[0] == "." for part in name.split("/"))}
        changed = {name for name in names if self._sent.get(name) != self._stamp(name)}
        gone = self._sent.keys() - names
        if _FINISHED not in names:  # an earlier run's model stays until this one has its own
            gone = {name for name in gone if not name.startswith("model/")}
        # What another run left must be gone before it could be taken for this one's.
        foreign = {name for name in gone if self._sent[name] is None}
        if _FINISHED in self._sent and (_FINISHED in gone or self._sent[_FINISHED] is None):
            self._delete(_FINISHED)
        for name in foreign - {_FINISHED}:
            self._delete(name)
        for name in sorted(changed, key=_turn):
            stamp = self._stamp(name)
            upload(self.path / name, f"{self.url}/{name}")
            self._sent[name] = stamp
        for name in gone & self._sent.keys():
            self._delete(name)

    def send_checkpoint(self) -> None:
        try:
            self.send()
        except TfbertError as error:
            warn(f"{error} Training continues, and the next checkpoint tries again.")

    def send_results(self) -> None:
        try:
            self.send()
        except TfbertError as error:
            self._keeps_copy = True
            raise TfbertError(f"{error} The finished run is in {self.path}.") from None

    def _delete(self, name: str) -> None:
        delete(f"{self.url}/{name}")
        del self._sent[name]

    def _stamp(self, name: str) -> tuple[int, int]:
        status = (self.path / name).stat()
        return status.st_size, status.st_mtime_ns

    def _clean_up(self) -> None:
        if not self._keeps_copy:
            shutil.rmtree(self.path, ignore_errors=True)


def _turn(name: str) -> tuple[bool, bool, bool]:
    """A history marks a folder as a run's, and a checkpoint needs the config and the inputs."""
    return name == _FINISHED, name.endswith(".zip"), name != "history.jsonl"
