import gc
import os
import signal
import sys

import pytest
import support

pytest.register_assert_rewrite("exports")
pytest_plugins = ["plugins.caches", "plugins.full", "plugins.lazy_tensorflow", "plugins.quick"]

os.environ.pop("TF_XLA_FLAGS", None)  # it could name another folder for compiled programs
# Tiny models take far longer to compile than to run.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
# The workers fill the cores already, and idle threads would spin on them.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="passive", TF_NUM_INTRAOP_THREADS="1")
# Without bytecode files, every child process compiles tfbert's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A shell starts a background job with Ctrl-C ignored, as nohup does with hang-ups, and child
# processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    """The slow folders go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("runs", "parity", "export", "engine"))


def pytest_collection_finish():
    gc.freeze()  # every later collection would walk the libraries' million objects


def pytest_sessionfinish():
    gc.freeze()  # collecting every test's graphs at exit takes half a minute


@pytest.fixture
def optimized(monkeypatch):
    """The test's child processes compile as a user's do."""
    monkeypatch.delenv("XLA_FLAGS")


@pytest.fixture
def without_kernels(monkeypatch):
    """As on a processor that cannot run tfbert's own kernels."""
    from tfbert._kernels import library

    def forget():
        library.why_unavailable.cache_clear()
        library.instruction_set.cache_clear()

    monkeypatch.setenv("TFBERT_KERNELS", "off")
    forget()
    yield
    forget()


@pytest.fixture(scope="session")
def bert(checkpoint_of):
    return checkpoint_of("bert")


@pytest.fixture(scope="session")
def shallow(checkpoint_of):
    """A BERT of one layer, for tests that trace it again and again."""
    return checkpoint_of("bert", num_hidden_layers=1)


@pytest.fixture(scope="session")
def embedder(bert, tmp_path_factory):
    """It has prompts for queries and documents, and a dense layer."""
    prompts = {"query": "the story ", "document": "a plot "}
    folder = tmp_path_factory.mktemp("embedder")
    return support.save_embedder(bert, folder, dense=[{"out_features": 10}], prompts=prompts)


@pytest.fixture(scope="session")
def cross_encoder(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    model, tokenizer = support.in_torch(bert, num_labels=1, ignore_mismatched_sizes=True)
    model.classifier.weight.data = support.in_torch(bert)[0].classifier.weight.data[:1]
    model.config.sbert_ce_default_activation_function = "torch.nn.modules.linear.Identity"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def reviews(tmp_path):
    return support.write_csv(tmp_path / "reviews.csv", ["text", "label"], support.reviews(60))


@pytest.fixture
def in_this_process(monkeypatch):
    """An export's check, without the seconds that a fresh process takes to import it all."""
    from tfbert.export import _check, _check_worker

    monkeypatch.setattr(_check, "_in_a_fresh_process", lambda _, asked: _check_worker.answer(asked))
