"""What a caller can ask of a model, beside its texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfbert._base.errors import TfbertError
from tfbert._base.options import option
from tfbert._config.run_config import checked
from tfbert._inference.answerer import Answerer
from tfbert._inference.explanation import Explainer
from tfbert._inference.loaded_model import LoadedModel
from tfbert._inference.search import named_prompt
from tfbert._inference.zero_shot import zero_shot
from tfbert._settings.rules import whole
from tfbert._tasks.decisions import with_min_confidence, with_thresholds


@dataclass(frozen=True, kw_only=True)
class Request:
    prompt: str | None = None
    prompt_name: str | None = None
    labels: Sequence[str] | None = None  # to choose among, by entailment or by vectors
    template: str | None = None
    multi_label: bool = False
    threshold: Any = None  # as `given_thresholds` takes it
    min_confidence: float | None = None
    top_k: int | None = None
    explain: bool = False
    truncation_side: str | None = None  # the end that a long text loses, if not the model's own


def answerer_for(model: LoadedModel, request: Request) -> Answerer:
    if request.prompt is not None:
        model = model.with_prompt(checked("prefix", request.prompt))
    elif request.prompt_name is not None:
        model = model.with_prompt(named_prompt(model, request.prompt_name))
    side = request.truncation_side
    if side and side != model.spec.checkpoint.tokenizer.truncation_side:
        model = model.cutting(side)
    if request.labels is not None:
        answerer = zero_shot(model, request.labels, request.template, request.multi_label)
    elif request.template is not None or request.multi_label:
        raise TfbertError(
            f"{option('template')} and {option('multi_label', True)} are for {option('labels')}. "
            "Give those too."
        )
    else:
        answerer = Answerer(model, model.task)
    if request.threshold is not None:
        answerer.task = with_thresholds(answerer.task, request.threshold)
    if request.min_confidence is not None:
        answerer.task = with_min_confidence(answerer.task, request.min_confidence)
    if request.top_k is not None:
        if not answerer.task.labels.has_probabilities:
            raise TfbertError(
                f"{answerer.task.name} has no scores to cut. Remove {option('top_k')}."
            )
        answerer.top_k = whole(least=1).check("top_k", request.top_k)
    return Explainer(answerer) if request.explain else answerer
