"""From whatever the user gave as MODEL to a folder of files."""

import errno
import re
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Thread
from typing import TypeVar

from tfbert._base.cache import temporary_root, warn_of_no_cache
from tfbert._base.console import say
from tfbert._base.errors import TfbertError, first_line, nearest, raise_write_failure
from tfbert._base.files import user_path
from tfbert._base.options import option
from tfbert._base.urls import store_url
from tfbert._checkpoints.folder import MARKERS
from tfbert._checkpoints.store_model import cached_copy

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SECONDS_IF_CACHED = 2.0
_SECONDS_BEFORE_ASKING_AGAIN = 60.0
_CANNOT_WRITE = (errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENOTDIR)

T = TypeVar("T")
Choose = Callable[[list[str]], list[str]]  # picks the files to download, from their names

_unanswered: dict[str, float] = {}  # when the hub last failed to answer about each model


def local_folder(model: str) -> Path | None:
    """The checkpoint folder that `model` names, or None if it is a Hugging Face id."""
    url = store_url(model)
    if url and _HUB_ID.fullmatch(url.removeprefix("hf://")):
        return None
    path = cached_copy(url) if url else user_path(model)
    if path.is_dir():
        for folder in (path, path / "model"):
            if any((folder / name).is_file() for name in MARKERS):
                return folder
        if (path / "history.jsonl").exists():
            raise TfbertError(f"the run in {model} has not finished, so it has no model. Train it.")
        raise TfbertError(f"{model} holds no config.json. Give a run or a checkpoint folder.")
    if path.exists():
        raise TfbertError(f"{model} is a file. Give the folder that holds the checkpoint.")
    if not _HUB_ID.fullmatch(model):
        raise TfbertError(f"there is no folder {model}.{_near_folder(model) or ' Check the path.'}")
    return None


class Repository:
    """One commit of a model on the hub. Only its config is fetched at first.

    What is in the cache is used if the hub fails, or does not answer at once.
    """

    def __init__(self, model: str, revision: str | None) -> None:
        model = model.removeprefix("hf://").rstrip("/")
        self._model = model
        self._revision = revision
        self._cache: Path | None = None  # a temporary one, if the usual one cannot be written
        with self._explaining_errors():
            self.folder = self._marker().parent
        self.commit = self.folder.name

    def fetch(self, choose: Choose) -> None:
        """Download the chosen files. This may change `folder`."""
        import huggingface_hub as hub

        with self._explaining_errors():
            request = partial(hub.list_repo_files, self._model, revision=self.commit)
            names = self._answer(request, is_cached=self._has_files(choose))
            if names is None:
                return
            # Some files name others, and a move to a temporary cache needs them all again.
            for _ in range(4):
                for name in (*(name for name in MARKERS if name in names), *choose(names)):
                    self.folder = self._download(name, self.commit).parents[name.count("/")]

    def _marker(self) -> Path:
        """Return the config, or in a repository without one, the file that stands in its place."""
        cached = [name for name in MARKERS if self._cached(name)]
        *others, last = cached[:1] or MARKERS
        for name in others:
            try:
                return self._current(name)
            except Exception as error:
                if _status(error) != 404:
                    raise
        return self._current(last)

    def _cached(self, name: str) -> Path | None:
        import huggingface_hub as hub

        found = hub.try_to_load_from_cache(self._model, name, revision=self._revision)
        return Path(found) if isinstance(found, str) else None

    def _current(self, name: str) -> Path:
        import huggingface_hub as hub

        cached = self._cached(name)
        if cached and cached.parent.name == self._revision:
            return cached
        url = hub.hf_hub_url(self._model, name, revision=self._revision)
        latest = self._answer(partial(hub.get_hf_file_metadata, url), is_cached=bool(cached))
        if cached and (latest is None or latest.commit_hash == cached.parent.name):
            return cached
        return self._download(name, self._revision)

    def _has_files(self, choose: Choose) -> bool:
        files = (file for file in self.folder.rglob("*") if file.is_file())
        names = [file.relative_to(self.folder).as_posix() for file in files]
        try:
            return set(choose(names)) <= set(names)
        except TfbertError:
            return False

    def _answer(self, request: Callable[[], T], is_cached: bool) -> T | None:
        """Return the hub's answer, or None if there is none and the cache will do."""
        from huggingface_hub import constants

        if not is_cached:
            return _within(constants.HF_HUB_ETAG_TIMEOUT, request)
        last = _unanswered.get(self._model)
        has_just_failed = last and time.monotonic() - last < _SECONDS_BEFORE_ASKING_AGAIN
        if constants.HF_HUB_OFFLINE or has_just_failed:
            return None
        try:
            return _within(_SECONDS_IF_CACHED, request)
        except Exception as error:
            _unanswered[self._model] = time.monotonic()
            say("Hub", f"{first_line(error).rstrip('.')}, so the cached {self._model} is used")
            return None

    def _download(self, name: str, revision: str | None) -> Path:
        import huggingface_hub as hub

        from tfbert._checkpoints.download_progress import showing_progress

        try:
            with showing_progress(f"{name} of {self._model}") as bar:
                return Path(
                    hub.hf_hub_download(
                        self._model, name, revision=revision, cache_dir=self._cache, tqdm_class=bar
                    )
                )
        except Exception as error:
            if self._cache or not _is_write_failure(error):
                raise
        warn_of_no_cache(Path(hub.constants.HF_HUB_CACHE), "HF_HOME")
        self._cache = temporary_root() / "hub"
        return self._download(name, revision)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with _quiet():
                yield
        except TfbertError:
            raise
        except Exception as error:  # the hub's client raises its own, httpx's and the system's
            raise _explained(self._model, self._revision, error) from None


def _within(seconds: float, request: Callable[[], T]) -> T:
    """Time a request out. The client's own timeouts miss DNS look-ups and some requests."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(request())
        except Exception as error:
            answer.set_exception(error)

    thread = Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)
    if not answer.done():
        raise TimeoutError(f"no answer in {seconds:g} s")
    return answer.result()


def _is_write_failure(error: BaseException) -> bool:
    try:
        raise_write_failure(str(error))
    except OSError:
        return True
    return isinstance(error, OSError) and error.errno in _CANNOT_WRITE


@contextmanager
def _quiet() -> Iterator[None]:
    from huggingface_hub.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)  # its retries, which `_explained` sums up
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)


def _status(error: BaseException) -> int | None:
    """Return the HTTP status behind an error, however deep it lies among its causes."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status or (_status(error.__cause__) if error.__cause__ else None)


def _explained(model: str, revision: str | None, error: BaseException) -> TfbertError:
    from huggingface_hub import constants, errors

    if isinstance(error, errors.RevisionNotFoundError):
        return TfbertError(f"{model} has no revision {revision!r}. Check {option('revision')}.")
    if isinstance(error, errors.GatedRepoError):
        return TfbertError(
            f"{model} is gated. Accept its terms on the Hugging Face hub, and set HF_TOKEN."
        )
    if constants.HF_HUB_OFFLINE:
        return TfbertError(
            f"{model} is not a folder, the Hugging Face cache lacks its files, and HF_HUB_OFFLINE "
            f"is set.{_near_folder(model)} Unset that once, or set HF_HOME to a cache that has it."
        )
    if _status(error) in (401, 403, 404) or isinstance(error, ValueError):
        to_check = "the name and the revision" if revision else "the name"
        return TfbertError(
            f"{model} is neither a folder nor a model that the Hugging Face hub gives out."
            f"{_near_folder(model)} Check {to_check}; a private model needs HF_TOKEN."
        )
    if _is_write_failure(error):
        return TfbertError(
            f"cannot save {model}: {first_line(error)}. Set HF_HOME to a folder with room."
        )
    return TfbertError(
        f"{model} is not a folder, and the Hugging Face hub cannot be reached "
        f"({first_line(error.__cause__ or error)}).{_near_folder(model)} Check the connection, "
        "HF_ENDPOINT and HF_HUB_OFFLINE, or give a folder that holds the checkpoint."
    )


def _near_folder(model: str) -> str:
    path = user_path(model)
    return nearest(str(path), (str(other) for other in path.parent.glob("*") if other.is_dir()))
