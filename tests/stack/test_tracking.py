"""MLflow, and callbacks whose packages are missing."""

import sys

import keras
import pandas as pd
import pytest
import support

import tfbert

QUICK = {"precision": "float32", "xla": "off"}


def test_a_run_is_logged_with_a_model_that_loads(shallow, reviews, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    import mlflow

    settings = {"epochs": 2, "log_every": 1, "mlflow": True, **QUICK}
    run = tfbert.fit(model=shallow, train=reviews, out=tmp_path / "run", **settings)

    client = mlflow.MlflowClient()
    [logged] = client.search_runs(["0"])
    run_id = logged.info.run_id
    assert logged.data.params["epochs"] == "2"
    assert logged.data.metrics["final_accuracy"] == run.metrics["eval"]["accuracy"]
    assert len(client.get_metric_history(run_id, "train_loss")) == run.metrics["steps"]
    assert "report.html" in [each.path for each in client.list_artifacts(run_id)]
    frame = pd.DataFrame({"text": ["a good film", "bad"]}, index=[5, 6])
    found = mlflow.pyfunc.load_model(f"runs:/{run_id}/model").predict(frame)
    assert found.to_dict("records") == support.approximately(tfbert.load(run).predict(frame))
    assert list(found.index) == [5, 6]


@pytest.mark.parametrize("package", ["mlflow", "tensorboard"])
def test_a_missing_package_stops_a_run_before_it_starts(
    package, shallow, reviews, tmp_path, monkeypatch
):
    asked = (
        {"mlflow": True} if package == "mlflow" else {"callbacks": [keras.callbacks.TensorBoard()]}
    )
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(tfbert.TfbertError, match=f"pip install.*{package}"):
        tfbert.fit(model=shallow, train=reviews, out=tmp_path / "run", **asked)
    assert not (tmp_path / "run").exists()
