"""What the workers of a run agree on before it starts."""

from contextlib import suppress
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from tfbert import __version__
from tfbert._base.errors import TfbertError
from tfbert._base.workers import ALONE, Workers, read_cluster
from tfbert._config.config_files import read_settings
from tfbert._config.run_config import RULES, RunConfig
from tfbert._memory.plan import MemoryPlan, Planner
from tfbert._training.fingerprint import FREE_TO_CHANGE, Fingerprint
from tfbert._training.run_folder import RunFolder


def joined_workers(config: Any, out: Any, settings: dict[str, Any]) -> Workers:
    """Join the workers in TF_CONFIG. This comes first, so that an error on one stops them all."""
    cluster = read_cluster()
    if not cluster:
        return ALONE
    from tfbert._engine.distributed.cluster import join

    # TensorFlow fixes its devices as it joins. A mistake in these files is named afterwards.
    for file in (config, out and RunFolder(Path(out)).config):
        with suppress(TfbertError):
            settings = read_settings(file) | settings
    return join(cluster, settings.get("device", "auto"))


def require_same_job(config: RunConfig, digests: dict[str, str], workers: Workers) -> None:
    own = {name: repr(getattr(config, name)) for name in RULES if name not in FREE_TO_CHANGE}
    chief, *others = workers.gather(own | {"the version of tfbert": __version__} | digests)
    for rank, other in enumerate(others, start=1):
        changes = [
            name if name in digests else f"{name} ({other.get(name)}, not {value})"
            for name, value in chief.items()
            if other.get(name) != value
        ]
        if changes:
            raise TfbertError(
                f"worker {rank} differs from the chief in {', '.join(changes)}. Give every worker "
                "the same settings, data and model."
            )


def agreed_memory(
    planner: Planner, fingerprint: Fingerprint | None, workers: Workers
) -> MemoryPlan:
    """All replicas run one shape, so the worker with the least room decides."""
    stored = workers.from_chief(fingerprint and asdict(fingerprint.memory))
    with workers.together():
        own = planner.choose(MemoryPlan(**stored) if stored else None)
    micro_batches, recomputes, tokens, _ = zip(*workers.gather(astuple(own)), strict=True)
    return MemoryPlan(max(micro_batches), any(recomputes), min(tokens), own.replicas)
