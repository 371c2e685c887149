"""Write a trained model in a form that runs without tfbert, and check that it does."""

import sys
from collections.abc import Sequence
from typing import Any

from tfbert._base import console, files
from tfbert._config import command_line
from tfbert._config.run_config import PREPROCESSING
from tfbert._settings.shared import READING

__all__ = ["main"]

_LOADING = ("revision", *PREPROCESSING, "pooling")
_DATA = ("text", "label", *READING)
_SWITCHES = {
    "pair": "the model reads pairs of texts, as a run trained on pairs does",
    "int8": "litert, onnx: store the weights in 8 bits",
    "trainable": "kerashub: keep the weights unscaled, so that the preset can be trained further",
    "accept_differences": "write a model that the format cannot express exactly",
    "overwrite": "replace the export at --out",
}


def main(arguments: Sequence[str] | None = None) -> int:
    return command_line.run(lambda: _export(arguments))


def _export(arguments: Sequence[str] | None) -> None:
    parser = command_line.Parser("export", __doc__)
    parser.add_argument("model", metavar="MODEL", help=command_line.MODEL_HELP)
    parser.add_argument(
        "--format",
        metavar="keras|savedmodel|kerashub|hf|onnx|litert",
        help="(default: by the suffix of --out: .keras, .onnx or .tflite)",
    )
    parser.add_argument("--out", required=True, metavar="PATH", help="the file or folder to write")
    parser.add_argument(
        "--data", metavar="DATA", help="texts to check on as well, with or without labels"
    )
    parser.add_argument("--opset", type=int, metavar="N", help="onnx: 13 to 18 (default: 14)")
    parser.add_argument(
        "--input-names",
        default="tfbert",
        metavar="tfbert|transformers",
        help="onnx: with transformers, it takes input_ids and the like, in int64",
    )
    for name, purpose in _SWITCHES.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=purpose)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_settings((*_DATA, *_LOADING), **command_line.AS_IN_TRAINING)
    options = parser.parse(arguments)

    from tfbert._api.model import load
    from tfbert.export._export import choose_format
    from tfbert.export._source import FormatOptions

    own = FormatOptions(
        opset=options.opset,
        input_names=options.input_names,
        int8=options.int8,
        trainable=options.trainable,
    )
    choose_format(options.format, options.out, own)  # before any download
    given = {
        name: getattr(options, name)
        for name in (*_SWITCHES, "format", "data", "opset", "input_names")
    }
    given |= command_line.given(options, _DATA)
    result = load(options.model, **command_line.given(options, _LOADING)).export(
        options.out, **given
    )
    console.output(files.to_json(result) if options.json else _described(result))


def _described(result: dict[str, Any]) -> str:
    check = result["check"]
    sizes = ", ".join(map(str, check["batch_sizes"]))
    lines = {
        "export": f"{result['path']} ({result['format']})",
        "size": f"{result['bytes'] / 1e6:,.1f} MB",
        "gap": f"{check['gap']:.1e} in logits, on {check['texts']:,} texts in batches of {sizes}, "
        f"up to {check['lengths'][1]} tokens",
    }
    lines |= {name: f"{check[name]:.4f}" for name in ("agreement", "correlation") if name in check}
    for name, score in check.get("scores", {}).items():
        before = score["source"]
        after = score["export"]
        lines[name] = f"{before:.4f} to {after:.4f} ({after - before:+.4f}), {check['rows']:,} rows"
    return "".join(f"{name:<10} {text}\n" for name, text in lines.items()) + f"\n{result['usage']}"


if __name__ == "__main__":
    sys.exit(main())
