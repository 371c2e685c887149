"""A checkpoint or a run in an object store, which is used through a copy in the cache."""

from pathlib import Path

from tfbert._base.cache import cached
from tfbert._base.console import stage
from tfbert._base.errors import TfbertError
from tfbert._base.stores import list_files, listing_digest

_OF_A_RUN = ("config.yaml", "metrics.json", "history.jsonl")


def cached_copy(url: str) -> Path:
    files = list_files(url)
    names = {file.name for file in files}
    if not names - {""}:
        raise TfbertError(f"there is no folder {url}. Give that of a run or a checkpoint.")
    if "history.jsonl" in names:
        # Until metrics.json is there, model/ may be an earlier run's or a part of this one's.
        if "metrics.json" not in names:
            raise TfbertError(f"the run in {url} has not finished, so it has no model. Train it.")
        files = [each for each in files if each.name in _OF_A_RUN or each.name.startswith("model/")]

    def download(entry: Path) -> None:
        with stage("Fetching", url):
            for file in files:
                file.download(entry / "files" / file.name)

    return cached(f"model-{listing_digest(files)}", download) / "files"
