import pytest

from tfbert.export import _ask_export, _check


@pytest.fixture
def in_this_process(monkeypatch):
    """The check's own code, without the seconds that a fresh process takes to import it all."""
    monkeypatch.setattr(_check, "_in_a_fresh_process", lambda _, asked: _ask_export.answer(asked))
