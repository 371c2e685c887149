"""How a model with a decoder writes, as transformers' generation_config.json says it."""

from dataclasses import dataclass
from typing import Any, Literal

from tfbert._families.architecture import Decoder
from tfbert._families.config_fields import ConfigFields

GENERATION_CONFIG = "generation_config.json"
# These give an output its frame. The model's targets have them, whatever it is trained for.
FRAME_FIELDS = ("forced_bos_token_id", "forced_eos_token_id")
_SEARCH_FIELDS = (
    "num_beams",
    "max_length",
    "max_new_tokens",
    "min_length",
    "min_new_tokens",
    "length_penalty",
    "early_stopping",
    "no_repeat_ngram_size",
    "repetition_penalty",
)
# With the value at which each does nothing.
_UNSUPPORTED_FIELDS = {
    "do_sample": False,
    "num_beam_groups": 1,
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
    "penalty_alpha": 0,
    "renormalize_logits": False,
    "exponential_decay_length_penalty": None,
    "bad_words_ids": None,
    "suppress_tokens": None,
    "begin_suppress_tokens": None,
    "sequence_bias": None,
}
GENERATION_FIELDS = (*FRAME_FIELDS, *_SEARCH_FIELDS, *_UNSUPPORTED_FIELDS)
_USUAL_TOKENS = 256


@dataclass(frozen=True, kw_only=True)
class Generation:
    most_tokens: int = 0
    least_tokens: int = 0  # before the end token
    beams: int = 1
    length_penalty: float = 1.0  # a finished output's score is divided by its length to this power
    early_stopping: bool | Literal["never"] = False
    no_repeat_ngram_size: int = 0
    repetition_penalty: float = 1.0
    first_id: int | None = None  # that every output begins with
    last_id: int | None = None  # that ends an output which reaches the limit

    @property
    def limits_tokens(self) -> bool:
        return bool(self.least_tokens or self.no_repeat_ngram_size or self.repetition_penalty != 1)

    def forced_id(self, length: int) -> int | None:
        """Return the token that an output must have in this place, counted from 1, if any."""
        if length == self.most_tokens and self.last_id is not None:
            return self.last_id
        return self.first_id if length == 1 else None

    def as_config(self, decoder: Decoder) -> dict[str, Any]:
        rules = {
            "min_new_tokens": self.least_tokens or None,
            "length_penalty": None if self.length_penalty == 1 else self.length_penalty,
            "early_stopping": self.early_stopping or None,
            "no_repeat_ngram_size": self.no_repeat_ngram_size or None,
            "repetition_penalty": None if self.repetition_penalty == 1 else self.repetition_penalty,
            "forced_bos_token_id": self.first_id,
            "forced_eos_token_id": self.last_id,
        }
        return {
            "decoder_start_token_id": decoder.start_id,
            "eos_token_id": decoder.end_id,
            "pad_token_id": decoder.pad_id,
            "max_new_tokens": self.most_tokens,
            "num_beams": self.beams,
            **{name: value for name, value in rules.items() if value is not None},
        }


def set_fields(config: dict[str, Any]) -> dict[str, Any]:
    """Return those of a config's fields that are about generation, unless they do nothing."""
    idle: dict[str, tuple[Any, ...]] = {
        name: (None, [], value) for name, value in _UNSUPPORTED_FIELDS.items()
    }
    return {
        name: config[name]
        for name in GENERATION_FIELDS
        if config.get(name) not in idle.get(name, (None,))
    }


def unsupported_fields(config: dict[str, Any]) -> list[str]:
    return [name for name in config if name in _UNSUPPORTED_FIELDS]


def read_generation(fields: ConfigFields) -> Generation:
    """transformers' `max_length` and `min_length` count the start token too."""
    early_stopping = fields.get("early_stopping", False)
    if early_stopping not in (True, False, "never"):
        raise fields.refuse("early_stopping", "it must be true, false or 'never'")
    most = fields.count("max_length", _USUAL_TOKENS + 1) - 1
    least = fields.count("min_length", 1) - 1 if fields.get("min_length") else 0
    first_id, last_id = (
        None if fields.get(name) is None else fields.token_id(name, 0) for name in FRAME_FIELDS
    )
    return Generation(
        most_tokens=fields.optional_count("max_new_tokens") or max(1, most),
        least_tokens=fields.count("min_new_tokens", 1) if fields.get("min_new_tokens") else least,
        beams=fields.count("num_beams", 1),
        length_penalty=fields.number("length_penalty", 1.0),
        early_stopping=early_stopping,
        no_repeat_ngram_size=int(fields.number("no_repeat_ngram_size", 0, least=0)),
        repetition_penalty=fields.number("repetition_penalty", 1.0, least=1),
        first_id=first_id,
        last_id=last_id,
    )
