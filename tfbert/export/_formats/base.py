"""What every format provides."""

import json
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._contracts.recipes import Recipe
from tfbert._families.architecture import Architecture
from tfbert.export._source import FormatOptions, Source

FIELDS = {"token_ids": "ids", "padding_mask": "attention_mask", "segment_ids": "type_ids"}
MANIFEST = "export.json"
TRANSFORMERS_NAMES = {
    "token_ids": "input_ids",
    "padding_mask": "attention_mask",
    "segment_ids": "token_type_ids",
    "decoder_token_ids": "decoder_input_ids",
}
_GREEDY = """\
ids, ended = np.full((len(texts), 1), {start_id}, np.{dtype}), np.full(len(texts), False)
while ids.shape[1] <= {limit} and not np.all(ended):
    inputs["{decoder_input}"] = ids
    {call}
    best = np.where(ended, {pad_id}, {likeliest})
    ids, ended = np.{dtype}(np.c_[ids, best]), ended | (best == {end_id})
outputs = tokenizer.decode_batch(ids[:, 1:].tolist())"""
_LARGEST_MESSAGE = 2**31 - 2**24  # protobuf and FlatBuffers stop at 2 GiB


@dataclass(frozen=True)
class Format(ABC):
    name: ClassVar[str]
    suffix: ClassVar[str] = ""  # of a format that is one file
    options: ClassVar[tuple[str, ...]] = ()
    has_own_tokenizer: ClassVar[bool] = False  # whose rules are not the checkpoint's
    reads_empty_second_text: ClassVar[bool] = True
    # Whether it gives `predict`'s records for the tasks that read tokens, on texts of any length.
    gives_records: ClassVar[bool] = False
    source: Source
    chosen: FormatOptions

    @classmethod
    def extras(cls, path: Path) -> Path:
        """The folder of the labels and the tokenizer's files."""
        return path.with_name(f"{path.name}.assets") if cls.suffix else path / "assets.extra"

    def refuse_impossible(self, path: Path) -> None:  # noqa: B027
        """Raise, before any work, if this model cannot be written here."""

    @property
    def architecture(self) -> Architecture:
        """The model that the export computes: the source, unless the format cannot express it."""
        return self.source.architecture

    @property
    def python(self) -> str:
        """The interpreter in which the export is checked."""
        return sys.executable

    @property
    def searches(self) -> bool:
        """Whether it generates as `predict` does, and not just greedily."""
        return False

    @property
    def notes(self) -> list[str]:
        return []

    @abstractmethod
    def write(self, path: Path) -> None: ...

    def write_extras(self, folder: Path) -> None:
        for name, content in self.source.tokenizer_files(padded=True).files.items():
            (folder / name).write_bytes(content)

    @abstractmethod
    def recipe(self, path: Path) -> Recipe: ...

    @property
    def input_names(self) -> dict[str, str]:
        """The export's name for each of its inputs, by ours."""
        names = self.source.inputs
        if self.chosen.input_names == "tfbert":
            return {name: name for name in names}
        # A client passes all that its tokenizer gives, even what the model ignores.
        if self.source.checkpoint.tokenizer.gives_segments and "segment_ids" not in names:
            names += ("segment_ids",)
        return {name: TRANSFORMERS_NAMES[name] for name in names}

    def _decoded(self, path: Path, recipe: Recipe) -> Recipe:
        """Add the lines from `logits` to the task's results."""
        recipe = self.source.recipes.decoded(recipe)
        if "manifest[" not in recipe.run:
            return recipe
        file = quoted(self.extras(path) / MANIFEST)
        read = f'with open({file}, "rb") as file:\n    manifest = json.load(file)'
        return replace(recipe, load=f"import json\n{recipe.load}\n{read}")

    def _on_ids(self, path: Path, imports: str, load: str, call: str) -> Recipe:
        """Return the recipe of a model on token ids. `call` turns `inputs` into `logits`."""
        recipes = self.source.recipes
        names = self.input_names
        dtype = "int32" if self.chosen.input_names == "tfbert" else "int64"
        tokenizing = self._tokenizing(self.extras(path), dtype)
        import_line, _, make_tokenizer = tokenizing.load.partition("\n")
        lines = [imports, import_line, "", load, make_tokenizer]
        run = [tokenizing.run]
        decoder = self.source.architecture.decoder
        if not (decoder and self.source.generates):
            run.append(call.replace("logits", recipes.result_name, 1))
            recipe = Recipe(
                "\n".join(lines), "\n".join(run), recipes.collecting(recipes.result_name)
            )
            return self._decoded(path, recipe)
        generation = self.source.preprocessor.generation
        limit = generation.most_tokens
        likeliest = "logits[:, -1].argmax(-1)"
        forced = {place: generation.forced_id(place) for place in (1, limit)}
        forced = {place: token_id for place, token_id in forced.items() if token_id is not None}
        if forced:
            run.append(f"forced = {forced}  # the tokens that these places must have")
            likeliest = f"forced.get(ids.shape[1], {likeliest})"
        fields = {"dtype": dtype, "decoder_input": names["decoder_token_ids"], **vars(decoder)}
        run.append(_GREEDY.format(call=call, limit=limit, likeliest=likeliest, **fields))
        closed_up = self.source.checkpoint.tokenizer.closed_up
        if closed_up:
            run.append(f"for spaced in {closed_up}:")
            run.append("    outputs = [text.replace(spaced, spaced.strip()) for text in outputs]")
        renamed = f"inputs = {{its: np.{dtype}(inputs[ours]) for ours, its in {names}.items()}}"
        collect = "\n".join([renamed, call, recipes.collecting("logits")])
        return Recipe("\n".join(lines), "\n".join(run), collect)

    def _tokenizing(self, folder: Path, dtype: str) -> Recipe:
        """Return the lines from `texts` to `inputs`. Those that load begin with one import."""
        tokenizer = self.source.checkpoint.tokenizer
        texts = self.source.recipes.texts
        if tokenizer.is_fast:
            load = "from tokenizers import Tokenizer\n"
            load += f"tokenizer = Tokenizer.from_file({quoted(folder / 'tokenizer.json')})"
            if tokenizer.splits_special_tokens:
                load += "\ntokenizer.encode_special_tokens = True"
            encode = f"rows = tokenizer.encode_batch({texts})"
            values = {ours: f"[row.{field} for row in rows]" for ours, field in FIELDS.items()}
        else:
            load = "from transformers import AutoTokenizer\n"
            load += f"tokenizer = AutoTokenizer.from_pretrained({quoted(folder)})"
            options = "padding=True, truncation=True, return_token_type_ids=True"
            encode = f"batch = tokenizer({texts}, {options})"
            values = {ours: f'batch["{TRANSFORMERS_NAMES[ours]}"]' for ours in FIELDS}
        arrays = (
            f'    "{name}": np.{dtype}({values[ours]}),'
            for ours, name in self.input_names.items()
            if ours in values
        )
        return Recipe(load, "\n".join([encode, "inputs = {", *arrays, "}"]))

    def _require(self, extra: str, *packages: str) -> None:
        missing = [name for name in packages if not find_spec(name)]
        if missing:
            raise TfbertError(
                f"the {self.name} export and its check need {' and '.join(missing)}. "
                f'Install the extra, with pip install ".[{extra}]" in tfbert\'s folder.'
            )

    def _require_int8_to_be_checkable(self) -> None:
        if self.chosen.int8 and self.source.generates:
            raise TfbertError(
                f"the check cannot score int8 on generated texts. Remove {option('int8', True)}."
            )

    def _require_one_message(self) -> None:
        size = self.source.spec.bytes
        if size > _LARGEST_MESSAGE:
            raise TfbertError(
                f"this model has {size / 2**30:.1f} GiB of weights, and one {self.name} file holds "
                f"under 2. Use {option('format', 'savedmodel')}, or a smaller model."
            )


def other_formats() -> str:
    """Return the fix for a tokenizer that no graph can hold."""
    return f"Use {option('format', 'keras')}, onnx or litert, which take token ids"


def quoted(path: Path) -> str:
    return json.dumps(path.as_posix(), ensure_ascii=False)
