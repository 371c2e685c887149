"""Export a run in every format, and print each one's size, gap and latency.

python scripts/benchmark_exports.py RUN OUT
"""

import statistics
import sys
from pathlib import Path
from time import perf_counter

import tfbert

ROUNDS = 7
CALLS = 5
SAMPLE = Path(tfbert.__file__).parent / "_samples/goemotions/dev.tsv"
EXPORTS = {
    "keras": ("model.keras", {}),
    "savedmodel": ("savedmodel", {"format": "savedmodel"}),
    "kerashub": ("kerashub", {"format": "kerashub"}),
    "hf": ("hf", {"format": "hf"}),
    "onnx": ("model.onnx", {}),
    "litert": ("model.tflite", {}),
    "litert --int8": ("int8.tflite", {"int8": True}),
}


def main(run: str, out: str) -> None:
    model = tfbert.load(run)
    loaded = {}
    results = {
        name: model.export(Path(out, file), overwrite=True, **options)
        for name, (file, options) in EXPORTS.items()
    }
    for name, result in results.items():
        load, _, rest = result["usage"].rpartition("\n\n")
        names: dict[str, object] = {}
        exec(load, names)
        lines = rest.partition("\n")[2].replace("truncation=", "batch_size=len(texts), truncation=")
        loaded[name] = compile(lines, name, "exec"), names

    texts = [line.split("\t")[0] for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
    seconds: dict[tuple[str, int], list[float]] = {}
    for _ in range(ROUNDS):
        for name, (lines, names) in loaded.items():
            for size in (1, 32):
                names["texts"] = texts[:size]
                exec(lines, names)  # a change of shape is not timed
                start = perf_counter()
                for _ in range(CALLS):
                    exec(lines, names)
                seconds.setdefault((name, size), []).append((perf_counter() - start) / CALLS)

    print("| Format | Size, MB | Gap | 1 text, ms | 32 texts, ms |", "| --- " * 5 + "|", sep="\n")
    for name, result in results.items():
        times = (f"{1000 * statistics.median(seconds[name, size]):,.0f}" for size in (1, 32))
        cells = f"`{name}`", f"{result['bytes'] / 1e6:.0f}", f"{result['check']['gap']:.0e}"
        print("|", " | ".join((*cells, *times)), "|")
    print("int8:", results["litert --int8"]["check"])


if __name__ == "__main__":
    main(*sys.argv[1:])
