import os
import tempfile

import pytest
import support

_CACHE = tempfile.TemporaryDirectory()
os.environ["TFBERT_CACHE"] = _CACHE.name
os.environ.pop("TF_XLA_FLAGS", None)  # a worker inherits the cache that its parent chose

import tfbert._engine  # noqa: E402, F401  (TensorFlow must load with its settings)


@pytest.fixture(scope="session")
def checkpoint_of(tmp_path_factory):
    """A family's tiny random model, as transformers saves it."""
    root = tmp_path_factory.mktemp("checkpoints")

    def make(family, head="text"):
        if not (folder := root / f"{family}-{head}").exists():
            support.save_tiny_checkpoint(family, folder, head)
        return folder

    return make


@pytest.fixture(scope="session")
def bert(checkpoint_of):
    return checkpoint_of("bert")


@pytest.fixture
def reviews(tmp_path):
    return support.write_csv(tmp_path / "reviews.csv", ["text", "label"], support.reviews(60))
