"""Check this machine. Given a config, also say what limits the run and what would help."""

import sys
from collections.abc import Sequence

from tfbert._base import console, files
from tfbert._base.errors import TfbertError
from tfbert._config import command_line
from tfbert._config.config_files import make_config
from tfbert._config.run_config import RULES
from tfbert._settings.shared import RUNTIME

__all__ = ["main"]

_FORMAT_VERSION = 1


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _doctor(arguments))


def _doctor(arguments: Sequence[str] | None) -> int:
    parser = command_line.Parser("doctor", __doc__)
    parser.add_argument("config", nargs="?", metavar="CONFIG.yaml", help="any config of train")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--profile", metavar="DIR", help="write a TensorFlow profiler trace there")
    parser.add_argument(
        "--self-test", action="store_true", help="check a tiny model on this machine's devices"
    )
    parser.add_all_settings()
    options = parser.parse(arguments)
    settings = command_line.given(options, RULES)
    has_job = bool(options.config) or any(name not in RUNTIME for name in settings)
    if options.self_test and options.profile:
        raise TfbertError("--profile cannot be combined with --self-test. Remove one of them.")
    if options.self_test and has_job:
        raise TfbertError(
            "--self-test brings its own model and data. Remove the config, and all settings but "
            "--device, --precision and --xla."
        )
    profile = files.user_path(options.profile) if options.profile else None
    if profile:
        if not has_job:
            raise TfbertError(
                "--profile traces a job's steps. Give a config, or --model and --train."
            )
        files.require_writable(profile, "profile")
    config = make_config(options.config, settings) if has_job else None

    from tfbert._training.prepare import prepare

    # Before TensorFlow loads, so that a mistake in the data is named at once.
    job = prepare(config) if config else None

    from tfbert._doctor.machine import inspect_machine
    from tfbert._doctor.report import describe_report
    from tfbert._doctor.timing import time_job

    device = config.device if config else settings.get("device", "auto")
    report = {"format_version": _FORMAT_VERSION, **inspect_machine(device), "job": None}
    report["self_test"] = None
    if options.self_test:
        from tfbert._doctor.self_test import self_test

        report["self_test"] = self_test(settings)
    if job:
        try:
            report["job"] = time_job(job, report, profile)
        except TfbertError:  # the machine's facts may explain it
            print(console.printable(describe_report(report)), file=sys.stderr)
            raise
    console.output(files.to_json(report) if options.json else describe_report(report))
    return 1 if options.self_test and not report["self_test"]["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
