"""An export's lines for answers."""

from tfbert._contracts.recipes import Recipe, Recipes
from tfbert._tasks.qa.preprocessor import QuestionPreprocessor

_ANSWERS = """\
answers = []
for (_, context), row, own in zip(texts, rows, logits):
    inside = [token for token, text in enumerate(row.sequence_ids) if text == 1]
    spans = [(a, b) for a in inside for b in inside if a <= b < a + {most_tokens}]{no_answer}
    a, b = max(spans, key=lambda span: own[span[0], 0] + own[span[1], 1], default=(0, 0))
    answers.append(context[row.offsets[a][0] : row.offsets[b][1]].strip())"""
_LOGITS = """\
outputs = model(**batch)
logits = torch.stack([outputs.start_logits, outputs.end_logits], 2).detach().numpy()"""


class AnswerRecipes(Recipes):
    preprocessor: QuestionPreprocessor

    def decoded(self, recipe: Recipe) -> Recipe:
        no_answer = " + [(0, 0)]" if self.preprocessor.allow_no_answer else ""
        most_tokens = self.preprocessor.max_answer_length
        return recipe.then(_ANSWERS.format(most_tokens=most_tokens, no_answer=no_answer))

    def in_transformers(self, path: str) -> Recipe:
        return self._with_model("AutoModelForQuestionAnswering", path).then(_LOGITS)
