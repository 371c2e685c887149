"""The settings that only this task takes. Its preprocessor has their defaults."""

from dataclasses import dataclass

from tfbert._settings.rules import SWITCH, setting, whole


@dataclass(frozen=True, kw_only=True)
class OwnSettings:
    topics = ("qa",)

    max_answer_length: int | None = setting(
        None, whole(1, below=8193), "qa: tokens in an answer (default: 30)"
    )
    allow_no_answer: bool | None = setting(
        None, SWITCH, "qa: whether a question may get no answer (default: if training has such)"
    )
