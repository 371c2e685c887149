"""A KerasHub classifier with our weights and vocabulary."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from tfbert._families.architecture import Architecture
from tfbert._families.weights import Arrays
from tfbert._in_graph.steps import TokenizerSteps
from tfbert.export._source import Source
from tfbert.export._stock_parts import assign, in_float32

_IN_BLOCKS = {
    "attention": "_self_attention_layer",
    "attention.norm": "_self_attention_layer_norm",
    "ffn.up": "_feedforward_intermediate_dense",
    "ffn.down": "_feedforward_output_dense",
    "ffn.norm": "_feedforward_layer_norm",
}
_SENTENCEPIECE_SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")  # KerasHub's ids 0 to 3


def save_preset(source: Source, name: str, steps: TokenizerSteps, scale: float, path: Path) -> None:
    from keras_hub import models

    architecture = source.architecture
    is_bert = name == "Bert"
    arrays = _rescaled(_embedded_their_way(source, steps, is_bert), architecture, scale)
    segments = {"num_segments": len(arrays["embeddings.segments.table"])} if is_bert else {}
    with in_float32():
        backbone = getattr(models, f"{name}Backbone")(
            vocabulary_size=len(arrays["embeddings.tokens.table"]),
            num_layers=architecture.num_layers,
            num_heads=architecture.attention.num_heads,
            hidden_dim=architecture.width,
            intermediate_dim=architecture.feed_forward.width,
            dropout=architecture.feed_forward.output_dropout,
            max_sequence_length=architecture.positions.most_tokens,
            **segments,
        )
        model = getattr(models, f"{name}TextClassifier")(
            backbone,
            len(source.task.labels),
            _preprocessor(models, source, steps, is_bert),
            dropout=architecture.heads[source.task.head].dropout,
            compile=False,
        )
    embeddings = backbone if is_bert else backbone.embeddings
    stock = {
        "embeddings.tokens": embeddings.token_embedding,
        "embeddings.positions": embeddings.position_embedding,
        "embeddings.norm": backbone.embeddings_layer_norm,
        "head.dense": (backbone if is_bert else model).pooled_dense,
        "head.logits": model.output_dense,
    }
    if is_bert:
        stock["embeddings.segments"] = backbone.segment_embedding
    for number, block in enumerate(backbone.transformer_layers):
        stock |= {f"block_{number}.{ours}": getattr(block, its) for ours, its in _IN_BLOCKS.items()}
    for ours, layer in stock.items():
        assign(layer, arrays, ours)
    model.save_to_preset(str(path))


def _embedded_their_way(source: Source, steps: TokenizerSteps, has_segments: bool) -> Arrays:
    embeddings = source.architecture.embeddings
    arrays = source.arrays()
    tokens, positions, segments = (
        f"embeddings.{kind}.table" for kind in ("tokens", "positions", "segments")
    )
    arrays[positions] = arrays[positions][-source.architecture.positions.most_tokens :]
    if embeddings.num_segments and not has_segments:
        arrays[positions] = arrays[positions] + arrays.pop(segments)[0]
    elif has_segments and not (embeddings.reads_segments and embeddings.num_segments > 1):
        arrays[segments] = arrays[segments][[0, 0]]
    if steps.model["type"] == "Unigram":  # CamemBERT has these elsewhere, and rows 0 to 3 unused
        arrays[tokens] = np.array(arrays[tokens])
        arrays[tokens][:4] = arrays[tokens][_special_ids(source)]
    return arrays


def _special_ids(source: Source) -> list[int]:
    return [source.tokenizer.token_to_id(token) for token in _SENTENCEPIECE_SPECIALS]


def _rescaled(arrays: Arrays, architecture: Architecture, scale: float) -> Arrays:
    """Multiply all that enters a norm by `scale`, which divides its epsilon by `scale` squared."""
    last = f"block_{architecture.num_layers - 1}.ffn.norm"
    for name, array in arrays.items():
        layer = name.rpartition(".")[0]
        if name.endswith(("qkv.kernel", "up.kernel")):
            arrays[name] = array / np.float32(scale)
        elif layer != last and not layer.endswith(("qkv", "up")) and not layer.startswith("head"):
            arrays[name] = array * np.float32(scale)
    return arrays


def _preprocessor(models: Any, source: Source, steps: TokenizerSteps, has_segments: bool) -> Any:
    ids = source.tokenizer.get_vocab()
    if steps.model["type"] == "WordPiece":
        name = "Bert" if has_segments else "DistilBert"
        by_id = {token_id: token for token, token_id in ids.items()}
        step = next((s for s in steps.normalizers if s["type"] == "BertNormalizer"), {})
        lowercase = step.get("lowercase", False)
        strips = step.get("strip_accents")
        tokenizer = getattr(models, f"{name}Tokenizer")(
            [by_id.get(i, f"[unused-{i}]") for i in range(max(by_id) + 1)],
            lowercase=lowercase,
            strip_accents=lowercase if strips is None else strips,
            split_on_cjk=step.get("handle_chinese_chars", True),
            special_tokens_in_strings=bool(steps.added),
        )
    elif steps.model["type"] == "BPE":
        name = "Roberta"
        merges = [" ".join(pair) for pair in steps.model["merges"]]
        spaced = any(step.get("add_prefix_space") for step in steps.splitters)
        tokenizer = models.RobertaTokenizer(ids, merges, add_prefix_space=spaced)
    else:
        name = "XLMRoberta"
        tokenizer = models.XLMRobertaTokenizer(_sentencepiece(steps))
    kind = getattr(models, f"{name}TextClassifierPreprocessor")
    return kind(tokenizer, sequence_length=source.max_length)


def _sentencepiece(steps: TokenizerSteps) -> bytes:
    """KerasHub adds one to SentencePiece's ids, and puts <mask> after the last."""
    from sentencepiece import sentencepiece_model_pb2

    model = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    kinds = model.SentencePiece
    pieces = steps.model["vocab"][len(_SENTENCEPIECE_SPECIALS) :]
    if pieces[-1][0] == "<mask>":
        pieces = pieces[:-1]
    model.pieces.add(piece="<unk>", type=kinds.UNKNOWN)
    for piece in ("<s>", "</s>"):
        model.pieces.add(piece=piece, type=kinds.CONTROL)
    for number, (piece, score) in enumerate(pieces):
        if piece in _SENTENCEPIECE_SPECIALS:  # a second place, which only keeps the numbering
            model.pieces.add(piece=f"<unused-{number}>", type=kinds.CONTROL)
        else:
            model.pieces.add(piece=piece, score=score)
    for step in steps.normalizers:
        if step["type"] == "Precompiled":
            charsmap = base64.b64decode(step["precompiled_charsmap"])
            model.normalizer_spec.precompiled_charsmap = charsmap
    return model.SerializeToString()
