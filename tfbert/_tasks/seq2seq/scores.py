"""ROUGE-L as rouge-score computes it, and BLEU as sacreBLEU does."""

import re
import unicodedata
from typing import Any

import numpy as np

from tfbert._base.options import option
from tfbert._contracts.scores import Metric, Scores
from tfbert._reports.mistake_sections import WORST_ROWS, Scored, dots_to_plot, shown
from tfbert._reports.page import Element, Grid, Heading, Plot, Text, legend
from tfbert._tasks.seq2seq.labels import TextLabels

_FIRST_ROWS = 5


class TextScores(Scores[TextLabels]):
    metrics = (Metric("rouge_l"), Metric("bleu", scale=100))

    def compute(self, outputs: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        from sacrebleu.metrics import BLEU

        bleu = BLEU(force=True).corpus_score([output.text for output in outputs], [list(targets)])
        return {
            "rouge_l": float(_rouges(outputs, targets).mean()),
            "bleu": float(bleu.score),
            "outputs_at_limit": sum(output.hit_limit for output in outputs),
        }

    def against_guessing(
        self, outputs: np.ndarray, targets: np.ndarray, training_targets: np.ndarray
    ) -> str | None:
        if len({output.text for output in outputs}) > 1 or len(set(targets)) == 1:
            return None
        return (
            "the model writes one text for every source. Train longer, or lower "
            f"{option('learning_rate')}."
        )

    def report(self, scored: Scored) -> list[Element]:
        targets = scored.targets
        texts = [output.text for output in scored.outputs]
        rouges = _rouges(scored.outputs, targets)

        def draw_scores(axes: Any) -> None:
            axes.hist(rouges, np.linspace(0, 1, 21))
            axes.set(xlabel="rouge_l", ylabel="rows")

        def draw_lengths(axes: Any) -> None:
            some = dots_to_plot(len(texts))
            target_words = [len(targets[example].split()) for example in some]
            output_words = [len(texts[example].split()) for example in some]
            axes.plot(target_words, output_words, ".", alpha=0.35, label="rows")
            ends = [0, max(target_words)]
            axes.plot(ends, ends, ":", color="grey", label="equal")
            axes.set(xlabel="words in the target", ylabel="words in the output")
            legend(axes)

        def table(examples: np.ndarray) -> Grid:
            rows = [
                [scored.text(i), shown(targets[i]), shown(texts[i]), f"{rouges[i]:.3f}"]
                for i in examples
            ]
            return Grid(["source", "target", "output", "rouge_l"], rows)

        return [
            Heading("Outputs"),
            Text(f"{sum(output.hit_limit for output in scored.outputs):,} hit the length limit."),
            Plot("Scores by row", draw_scores, height=2.4),
            Plot("Lengths", draw_lengths),
            Heading("The first outputs"),
            table(np.arange(min(_FIRST_ROWS, len(texts)))),
            Heading("The worst outputs"),
            table(np.argsort(rouges, kind="stable")[:WORST_ROWS]),
        ]


def _rouges(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    from rouge_score import rouge_scorer, tokenizers

    # The library's own tokenizer drops every letter that is not ASCII.
    is_latin = np.mean([not re.search("[a-zA-Z]", target) for target in targets]) <= 0.5
    tokenizer = tokenizers.DefaultTokenizer() if is_latin else _AnyScript()
    scorer = rouge_scorer.RougeScorer(["rougeL"], tokenizer=tokenizer)
    pairs = zip(targets, outputs, strict=True)
    return np.array(
        [scorer.score(target, out.text)["rougeL"].fmeasure for target, out in pairs], float
    )


class _AnyScript:
    """Gives words, or single characters of the scripts that are written without spaces."""

    def tokenize(self, text: str) -> list[str]:
        spaced = re.sub("([\u0e00-\u0eff\u3040-\u9fff])", r" \1 ", text.casefold())
        return "".join(" " if unicodedata.category(c)[0] == "P" else c for c in spaced).split()
