import gc
import os
import signal
import tempfile

import pytest
import support

_CACHE = tempfile.TemporaryDirectory()
os.environ["TFBERT_CACHE"] = _CACHE.name
os.environ.pop("TF_XLA_FLAGS", None)  # a worker inherits the cache that its parent chose
# Tiny models take far longer to compile than to run.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
# The workers fill the cores already, and idle threads would spin on them.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="passive", TF_NUM_INTRAOP_THREADS="1")
# A shell starts a background job with Ctrl-C ignored, and child processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

import tfbert._engine  # noqa: E402, F401  (TensorFlow must load with its settings)


def pytest_collection_modifyitems(items):
    """The slow folders go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("runs", "parity", "export", "engine"))


def pytest_sessionfinish():
    gc.freeze()  # collecting every test's graphs at exit takes half a minute


@pytest.fixture
def optimized(monkeypatch):
    """The test's child processes compile as a user's do."""
    monkeypatch.delenv("XLA_FLAGS")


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


@pytest.fixture(scope="session")
def shallow(tmp_path_factory):
    """A BERT of one layer, for tests that trace it again and again."""
    folder = tmp_path_factory.mktemp("shallow")
    support.save_tiny_checkpoint("bert", folder, num_hidden_layers=1)
    return folder


@pytest.fixture
def reviews(tmp_path):
    return support.write_csv(tmp_path / "reviews.csv", ["text", "label"], support.reviews(60))
