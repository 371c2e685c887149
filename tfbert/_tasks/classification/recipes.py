"""An export's lines for labels of whole texts."""

from tfbert._contracts.recipes import Recipe, Recipes

_LIKELIEST = 'labels = [manifest["labels"][best] for best in logits.argmax(-1)]'
_BY_THRESHOLD = """\
of_second = np.exp(-np.logaddexp(0, logits[:, 0] - logits[:, 1]))
first, second = manifest["labels"]
labels = [second if score > manifest["thresholds"][1] else first for score in of_second]"""
_ABSTAINING = """\
scores = np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))
confidence = [row[manifest["labels"].index(label)] for row, label in zip(scores, labels)]
least = manifest["min_confidence"]
labels = [label if sure >= least else None for label, sure in zip(labels, confidence)]"""
_PIPELINE_ABSTAINING = """\
least = classify.model.config.tfbert["min_confidence"]
chosen = [row["label"] if row["score"] >= least else None for row in outputs]"""
_PIPELINE_ABSTAINING_BY_THRESHOLDS = """\
least = config.tfbert["min_confidence"]
sure = [{s["label"] for s in row if s["score"] >= least} for row in outputs]
chosen = [[label for label in own if label in allowed] for own, allowed in zip(chosen, sure)]"""
# The pipeline knows nothing of thresholds.
_PIPELINE_THRESHOLDS = """\
config = classify.model.config
limits = {config.id2label[i]: limit for i, limit in enumerate(config.tfbert["thresholds"])}
chosen = [[s["label"] for s in row if s["score"] > limits[s["label"]]] for row in outputs]"""
_PIPELINE_LOGITS = """
options = {"batch_size": len(texts), "top_k": None, "function_to_apply": "none"}
raw = classify(EXAMPLES, truncation=True, **options)
by_name = [{entry["label"]: entry["score"] for entry in row} for row in raw]
results["logits"] = [[row[label] for label in labels] for row in by_name]
"""


class ClassRecipes(Recipes):
    def decoded(self, recipe: Recipe) -> Recipe:
        lines = _BY_THRESHOLD if self.labels.thresholds else _LIKELIEST
        if self.labels.min_confidence:
            lines += f"\n{_ABSTAINING}"
        return recipe.then(lines, 'results["label"] = labels')

    def in_transformers(self, path: str) -> Recipe:
        examples = "pairs" if self.pairs else self.texts
        arguments = [examples, "truncation=True"]
        if self.labels.thresholds or (len(self.labels) > 1 and not self.labels.are_exclusive):
            arguments.append("top_k=None")
        run = f"outputs = classify({', '.join(arguments)})"
        if self.pairs:
            run = f'pairs = [{{"text": a, "text_pair": b}} for a, b in {self.texts}]\n{run}'
        recipe = Recipe(
            "from transformers import pipeline\n\n"
            f'classify = pipeline("text-classification", {path})',
            run,
            _PIPELINE_LOGITS.replace("EXAMPLES", examples),
        )
        abstains = self.labels.min_confidence
        if not self.labels.thresholds:
            return recipe.then(_PIPELINE_ABSTAINING) if abstains else recipe
        recipe = recipe.then(_PIPELINE_THRESHOLDS)
        return recipe.then(_PIPELINE_ABSTAINING_BY_THRESHOLDS) if abstains else recipe
