"""Time start-up and reading on many tweets, made from data/sentiment140/train.csv."""

import csv
import gzip
import json
import shutil
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer

from benchmarks.tables import print_table
from benchmarks.timing import cost_of_python, seconds_of_each

_FIELDS = ("label", "id", "date", "query", "user", "text")
_FEW = 2_000
_SIZES = (160_000, 1_600_000)
_MODEL = "google/bert_uncased_L-2_H-128_A-2"
_TOKENIZED_AT_ONCE = 10_000


def main(parser: ArgumentParser, arguments: list[str]) -> None:
    tables = {"startup": _startup_rows, "reading": _reading_rows}
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark/large-files"))
    options = parser.parse_args(arguments)
    for name in options.only:
        print_table(tables[name](options.out))


def _startup_rows(out: Path) -> list[dict[str, str]]:
    """Each size has a cache of its own, which its second run finds full."""
    found = {}
    for rows in (_FEW, _SIZES[-1]):
        data = _write(out, rows, "parquet")
        cache = out / "cache"
        for turn in ("First run", "Again"):
            flags = f"--train {data} --holdout {200 / rows} --max-steps 200 --batch-size 64"
            flags += f" --model {_MODEL} --out {out / 'run'} --overwrite"
            cost_of_python("-m", "tfbert", "train", *flags.split(), TFBERT_CACHE=str(cache))
            found[rows, turn] = json.loads((out / "run/metrics.json").read_text())["speed"]
        shutil.rmtree(cache)
    bare = _bare_tokenizer(data, out / "run/model/tokenizer.json")
    table = []
    for turn in ("First run", "Again"):
        few = found[_FEW, turn]
        many = found[_SIZES[-1], turn]
        added = {
            name: many[name] - few[name] for name in ("seconds_to_first_step", "peak_memory_bytes")
        }
        ratio = added["seconds_to_first_step"] / bare
        table.append(
            {
                "": turn,
                "To the first step, on 2,000 rows": f"{few['seconds_to_first_step']:.1f} s",
                "Added by 1.6M rows": f"{added['seconds_to_first_step']:.1f} s",
                f"Over the bare tokenizer's {bare:.0f} s": f"{ratio:.2f}x",
                "Added memory": f"{added['peak_memory_bytes'] / 2**30:.2f} GiB",
                "Waiting for input": f"{many['input_wait_share']:.1%}",
            }
        )
    data.unlink()
    return table


def _reading_rows(out: Path) -> list[dict[str, str]]:
    table = []
    for kind in ("csv", "csv.gz", "jsonl", "json", "parquet"):
        table.append({"Format": kind})
        for rows in _SIZES:
            data = _write(out, rows, kind)
            cost = cost_of_python("-m", "tfbert", "preview", str(data))
            table[-1][f"{rows:,} rows"] = f"{cost.seconds:.1f} s, {cost.peak_gib:.2f} GiB"
            data.unlink()
    return table


def _tweets(count: int) -> Iterator[list[str]]:
    """A number makes each text distinct."""
    with Path("data/sentiment140/train.csv").open(encoding="latin-1", newline="") as file:
        sample = list(csv.reader(file))
    for number in range(count):
        label, _, *others, text = sample[number * 7919 % len(sample)]
        yield [label, str(number), *others, f"{text} {number}"]


def _write(out: Path, count: int, kind: str) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    path = out / f"tweets.{kind}"
    rows = _tweets(count)
    if kind == "parquet":
        pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names=_FIELDS), path)
        return path
    with gzip.open(path, "wt", 1) if kind == "csv.gz" else path.open("w") as file:
        if "csv" in kind:
            csv.writer(file).writerow(_FIELDS)
            csv.writer(file).writerows(rows)
            return path
        records = (json.dumps(dict(zip(_FIELDS, row, strict=True))) for row in rows)
        file.write(f"[{','.join(records)}]" if kind == "json" else "\n".join(records))
    return path


def _bare_tokenizer(data: Path, file: Path) -> float:
    """Its quickest call, on all cores, with the texts at hand and the ids thrown away."""
    tokenizer = Tokenizer.from_file(str(file))
    texts = pq.read_table(data)["text"].to_pylist()
    tokenizer.no_padding()
    starts = range(0, len(texts), _TOKENIZED_AT_ONCE)
    chunks = (texts[start : start + _TOKENIZED_AT_ONCE] for start in starts)
    return sum(seconds_of_each(tokenizer.encode_batch_fast, chunks))
