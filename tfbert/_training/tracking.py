"""A finished run in MLflow. Its own variables and settings say where, and in which experiment."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from time import time
from typing import Any

from tfbert import __version__
from tfbert._base.console import say
from tfbert._base.errors import TfbertError, clip, first_line
from tfbert._base.extras import require_extra
from tfbert._base.options import option
from tfbert._config.run_config import RULES, RunConfig
from tfbert._training.run_folder import RunFolder


def require_tracking() -> None:
    """Find a missing package or an unreachable store before the run, and not after it."""
    require_extra("mlflow", "mlflow", option("mlflow", True))
    import mlflow

    with _explaining("Check MLFLOW_TRACKING_URI."):
        mlflow.search_experiments(max_results=1)


def log_run(folder: RunFolder, config: RunConfig, metrics: dict[str, Any]) -> None:
    import mlflow
    from mlflow.entities import Metric

    active = mlflow.active_run()
    with (
        _explaining(f"The run is saved. To log it: {folder.resume_command}"),
        nullcontext(active) if active else mlflow.start_run(run_name=Path(folder.name).name) as run,
    ):
        mlflow.log_params({name: getattr(config, name) for name in RULES})
        now = int(1000 * time())
        points = [
            Metric(name, value, now, line["step"])
            for line in folder.lines()
            for name, value in (
                _numbers(line, "train") | _numbers(line.get("eval"), "eval")
            ).items()
        ]
        mlflow.MlflowClient().log_batch(run.info.run_id, points)
        mlflow.log_metrics(_numbers(metrics["eval"], "final"), metrics["steps"])
        for path in (folder.path / "report.html", folder.config, folder.metrics, folder.history):
            mlflow.log_artifact(str(path))
        logged = mlflow.pyfunc.log_model(
            name="model",
            loader_module="tfbert.mlflow",
            data_path=str(folder.path / "model"),
            pip_requirements=[f"tfbert[mlflow]=={__version__}"],
        )
    say("MLflow", f"run {run.info.run_id}, with the model {logged.model_uri}")


def _numbers(values: dict[str, Any] | None, group: str) -> dict[str, float]:
    return {
        f"{group}_{name}": own for name, own in (values or {}).items() if isinstance(own, float)
    }


@contextmanager
def _explaining(fix: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a store's driver may raise anything
        # Its message may quote the tracking URI, with a password in it.
        reason = re.sub(r"//\S*@", "//", first_line(error))
        raise TfbertError(f"MLflow failed ({clip(reason, 200)}). {fix}") from None
