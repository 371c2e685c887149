"""From whatever the user gave as MODEL to a folder of files."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfbert._errors import TfbertError, first_line, nearest
from tfbert._files import user_path

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def local_folder(model: str) -> Path | None:
    """The checkpoint folder that `model` names, or None if it is a Hugging Face id."""
    path = user_path(model)
    if path.is_dir():
        for folder in (path, path / "model"):
            if (folder / "config.json").is_file():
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
    """One commit of a model on the hub. Only its config is fetched at first."""

    def __init__(self, model: str, revision: str | None) -> None:
        import huggingface_hub as hub

        self._model, self._revision = model, revision
        with self._asking(bars=False):
            self.folder = Path(hub.hf_hub_download(model, "config.json", revision=revision)).parent
        self.commit = self.folder.name

    def fetch(self, choose: Callable[[list[str]], list[str]]) -> None:
        """`choose` picks from the files' names. It is asked again, as an index names more files."""
        import huggingface_hub as hub

        with self._asking(bars=sys.stderr.isatty()):
            try:
                names = hub.list_repo_files(self._model, revision=self.commit)
            except Exception as error:  # offline, what the cache has may be enough
                files = (file for file in self.folder.rglob("*") if file.is_file())
                try:
                    choose(names := [file.relative_to(self.folder).as_posix() for file in files])
                except TfbertError:
                    raise error from None
            for _ in range(2):
                for name in choose(names):
                    hub.hf_hub_download(self._model, name, revision=self.commit)

    @contextmanager
    def _asking(self, bars: bool) -> Iterator[None]:
        try:
            with _quiet(bars):
                yield
        except TfbertError:
            raise
        except Exception as error:  # the hub's client raises its own, httpx's and the system's
            raise _explained(self._model, self._revision, error) from None


@contextmanager
def _quiet(bars: bool) -> Iterator[None]:
    from huggingface_hub import utils

    hides = not bars and not utils.are_progress_bars_disabled()
    verbosity = utils.logging.get_verbosity()
    utils.logging.set_verbosity_error()  # its retries, which `_explained` sums up
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the client objects where the environment has decided
        if hides:
            utils.disable_progress_bars()
        try:
            yield
        finally:
            utils.logging.set_verbosity(verbosity)
            if hides:
                utils.enable_progress_bars()


def _explained(model: str, revision: str | None, error: BaseException) -> TfbertError:
    from huggingface_hub import constants, errors

    cause: BaseException | None = error
    status = None
    while cause and not status:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        cause = cause.__cause__
    if isinstance(error, errors.RevisionNotFoundError):
        return TfbertError(f"{model} has no revision {revision!r}. Check --revision.")
    if isinstance(error, errors.GatedRepoError):
        return TfbertError(
            f"{model} is gated. Accept its terms on the Hugging Face hub, and set HF_TOKEN."
        )
    if constants.HF_HUB_OFFLINE:
        return TfbertError(
            f"{model} is not a folder, the Hugging Face cache lacks its files, and HF_HUB_OFFLINE "
            f"is set.{_near_folder(model)} Unset that once, or set HF_HOME to a cache that has it."
        )
    if status in (401, 403, 404) or isinstance(error, ValueError):
        return TfbertError(
            f"{model} is neither a folder nor a model that the Hugging Face hub gives out."
            f"{_near_folder(model)} Check the name{' and the revision' * bool(revision)}; a "
            "private model needs HF_TOKEN."
        )
    if isinstance(error, OSError) and error.errno in (13, 28, 30):
        return TfbertError(
            f"cannot save {model}: {error.strerror}. Set HF_HOME to a folder with room."
        )
    return TfbertError(
        f"{model} is not a folder, and the Hugging Face hub cannot be reached "
        f"({first_line(error.__cause__ or error)}).{_near_folder(model)} Check the connection, "
        "HF_ENDPOINT and HF_HUB_OFFLINE, or give a folder that holds the checkpoint."
    )


def _near_folder(model: str) -> str:
    path = user_path(model)
    return nearest(str(path), (str(other) for other in path.parent.glob("*") if other.is_dir()))
