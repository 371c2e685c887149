"""From whatever the user gave as MODEL to a folder of files."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfbert._errors import TfbertError, first_line, nearest

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "sentencepiece.bpe.model",
)
_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "model-*.safetensors")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def local_folder(model: str) -> Path | None:
    """The checkpoint folder that `model` names, or None if it is a Hugging Face id."""
    path = Path(model).expanduser()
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


def download(model: str, check_config: Callable[[Path], object]) -> Path:
    """Fetch a checkpoint. Its config is checked first, to spare a useless download."""
    import huggingface_hub as hub

    try:
        with _quiet(bars=False):
            config = Path(hub.hf_hub_download(model, "config.json"))
        check_config(config)
        is_new = not any(config.parent.glob("*.safetensors"))
        with _quiet(bars=is_new and sys.stderr.isatty()):
            patterns = [*TOKENIZER_FILES, *_WEIGHT_FILES]
            return Path(hub.snapshot_download(model, allow_patterns=patterns))
    except TfbertError:
        raise
    except Exception as error:  # the hub's client raises its own, httpx's and the system's
        raise _explained(model, error) from None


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


def _explained(model: str, error: BaseException) -> TfbertError:
    cause: BaseException | None = error
    status = None
    while cause and not status:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        cause = cause.__cause__
    if status in (401, 403, 404) or isinstance(error, ValueError):
        return TfbertError(
            f"{model} is neither a folder nor a model that the Hugging Face hub gives out."
            f"{_near_folder(model)} Check the name; a private model needs HF_TOKEN."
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
    path = Path(model).expanduser()
    return nearest(str(path), (str(other) for other in path.parent.glob("*") if other.is_dir()))
