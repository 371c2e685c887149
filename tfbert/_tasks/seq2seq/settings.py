"""The settings that only this task takes. Its preprocessor has their defaults."""

from dataclasses import dataclass

from tfbert._settings.rules import setting, whole


@dataclass(frozen=True, kw_only=True)
class OwnSettings:
    topics = ("seq2seq",)

    max_target_length: int | None = setting(
        None,
        whole(2, below=8193),
        "seq2seq: tokens in a target or an output (default: the model's own, or 256)",
    )
    beams: int | None = setting(
        None,
        whole(1, below=33),
        "seq2seq: width of the beam search (default: the model's own, or 1)",
    )
