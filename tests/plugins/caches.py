"""What the workers share, and what is kept for the next run of the tests.

Every run has a new tfbert cache, which its workers and their children share. Tiny checkpoints and
tokenizers take seconds to make, so they are kept in pytest's cache, which `--cache-clear` empties.
"""

import hashlib
import os
import shutil
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pytest
import support
from filelock import FileLock

ROOT = Path(__file__).parents[2]
LIBRARIES = ("torch", "transformers", "tokenizers")
TOKENIZER_ENTRIES = "entries*/tokenizer-*"


def kept_folder(config, name, sources):
    """Return a folder that lasts until one of the source files, or a library, changes."""
    digest = hashlib.sha256(repr([version(library) for library in LIBRARIES]).encode())
    for source in sorted(sources):
        digest.update(source.read_bytes())
    if hasattr(config, "cache"):
        parent = config.cache.mkdir(name)
    else:  # -p no:cacheprovider
        parent = Path(os.environ["TFBERT_CACHE"], name)
    return parent / digest.hexdigest()[:16]


def copy_tokenizers(source, target):
    """Copy the tokenizers of one tfbert cache that another lacks."""
    for entry in source.glob(TOKENIZER_ENTRIES):
        copy = target / entry.relative_to(source)
        if not copy.exists():
            shutil.copytree(entry, copy)


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return  # a worker inherits TFBERT_CACHE
    shared = Path(tempfile.mkdtemp(prefix="tfbert-tests-"))
    os.environ["TFBERT_CACHE"] = str(shared)
    kept = kept_folder(config, "tokenizers", ROOT.glob("tfbert/_checkpoints/*.py"))
    lock = FileLock(kept.parent / "lock")
    with lock:
        copy_tokenizers(kept, shared)

    def keep_tokenizers():
        with lock:
            for outdated in set(kept.parent.glob("*/")) - {kept}:
                shutil.rmtree(outdated)
            copy_tokenizers(shared, kept)
        shutil.rmtree(shared, ignore_errors=True)

    config.add_cleanup(keep_tokenizers)


@pytest.fixture(scope="session")
def checkpoint_of(pytestconfig, tmp_path_factory):
    """Return a function that gives a family's tiny random model, as transformers saves it.

    Its keyword arguments change fields of the config.
    """
    kept = kept_folder(pytestconfig, "checkpoints", [Path(support.__file__)])
    copies = tmp_path_factory.mktemp("checkpoints")

    @cache
    def checkpoint(family, head="text", **changes):
        name = "-".join([family, head, *(f"{field}-{changes[field]}" for field in changes)])
        with FileLock(kept / f"{name}.lock"):
            if not (kept / name).exists():
                unfinished = kept / f"{name}.partial"
                support.save_tiny_checkpoint(family, unfinished, head, **changes)
                unfinished.rename(kept / name)
        # Tests get a copy, so that none can damage what the next run starts from.
        return shutil.copytree(kept / name, copies / name, dirs_exist_ok=True)

    return checkpoint


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    """Return a tfbert cache with no compiled programs, for a child's TFBERT_CACHE."""
    folder = tmp_path_factory.mktemp("cache")
    copy_tokenizers(Path(os.environ["TFBERT_CACHE"]), folder)
    return folder
