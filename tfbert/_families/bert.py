"""BERT, and its small relatives such as MiniLM."""

from tfbert._families.architecture import (
    Architecture,
    Attention,
    Embeddings,
    FeedForward,
    HeadDense,
    HeadLayers,
    LearnedPositions,
    Norm,
    Positions,
)
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import (
    MASKED_LM,
    QUESTION_ANSWERING,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
    HeadClass,
)
from tfbert._families.weights import Modules

DROPOUT_FIELDS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout")
BERT_HEAD_MODULES: dict[HeadClass, Modules] = {
    SEQUENCE_CLASSIFICATION: {"head.dense": ("bert.pooler.dense",), "head.logits": ("classifier",)},
    TOKEN_CLASSIFICATION: {"head.logits": ("classifier",)},
    QUESTION_ANSWERING: {"head.logits": ("qa_outputs",)},
    MASKED_LM: {
        "head.dense": ("cls.predictions.transform.dense",),
        "head.norm": ("cls.predictions.transform.LayerNorm",),
        "head.words": ("cls.predictions",),
    },
}


def read_bert_config(fields: ConfigFields) -> Architecture:
    fields.refuse_if_set("is_decoder", "add_cross_attention", "pruned_heads")
    # transformers 5 ignores this field, but weights that version 4 trained with it depend on it.
    if fields.get("position_embedding_type") not in (None, "absolute"):
        raise fields.refuse("position_embedding_type", "tfbert supports only 'absolute'")
    width = fields.count("hidden_size", 768)
    num_heads = fields.num_heads("num_attention_heads", width)
    dropout = fields.fraction("hidden_dropout_prob", 0.1)
    positions = LearnedPositions(rows=fields.count("max_position_embeddings", 512))
    return Architecture(
        width=width,
        num_layers=fields.count("num_hidden_layers", 12),
        embeddings=Embeddings(
            vocab_size=fields.count("vocab_size", 30522),
            width=width,
            padding_id=fields.pad_id(0),
            dropout=dropout,
            num_segments=fields.count("type_vocab_size", 2),
        ),
        positions=Positions(most_tokens=positions.most_tokens, learned=positions),
        norm=Norm(epsilon=fields.fraction("layer_norm_eps", 1e-12)),
        attention=Attention(
            num_heads=num_heads,
            head_width=width // num_heads,
            dropout=fields.fraction("attention_probs_dropout_prob", 0.1),
            output_dropout=dropout,
        ),
        feed_forward=FeedForward(
            width=fields.count("intermediate_size", 3072),
            activation=fields.activation("hidden_act"),
            output_dropout=dropout,
        ),
        heads=bert_heads(fields, HeadDense(activation="tanh"), fields.activation("hidden_act")),
        initializer_range=fields.fraction("initializer_range", 0.02),
    )


def classifier_dropout(fields: ConfigFields) -> float:
    return fields.fraction("classifier_dropout", fields.fraction("hidden_dropout_prob", 0.1))


def bert_heads(
    fields: ConfigFields, dense: HeadDense, masked_lm_activation: str = "gelu"
) -> dict[HeadClass, HeadLayers]:
    """Return BERT's heads, with `dense` as the hidden layer of the one for whole texts."""
    dropout = classifier_dropout(fields)
    spread = fields.fraction("initializer_range", 0.02)
    return {
        SEQUENCE_CLASSIFICATION: HeadLayers(dropout=dropout, logits_spread=spread, dense=dense),
        TOKEN_CLASSIFICATION: HeadLayers(dropout=dropout, logits_spread=spread),
        QUESTION_ANSWERING: HeadLayers(dropout=0.0, logits_spread=spread),
        **masked_lm_head(fields, HeadDense(activation=masked_lm_activation, has_norm=True)),
    }


def masked_lm_head(fields: ConfigFields, dense: HeadDense) -> dict[HeadClass, HeadLayers]:
    """Return the head, unless its logits have a table of their own, which tfbert lacks."""
    if fields.get("tie_word_embeddings") is False or fields.get("decoder_bias") is False:
        return {}
    return {MASKED_LM: HeadLayers(dropout=0.0, logits_spread=0.0, dense=dense)}


def bert_embeddings(prefix: str) -> Modules:
    return {
        "embeddings.tokens": (f"{prefix}embeddings.word_embeddings",),
        "embeddings.positions": (f"{prefix}embeddings.position_embeddings",),
        "embeddings.segments": (f"{prefix}embeddings.token_type_embeddings",),
        "embeddings.norm": (f"{prefix}embeddings.LayerNorm",),
    }


def bert_body(prefix: str) -> Modules:
    """Return the modules of BERT's encoder, which other families hold under their own prefix."""
    layer = prefix + "encoder.layer.{i}"
    return {
        **bert_embeddings(prefix),
        "block_{i}.attention.qkv": (
            f"{layer}.attention.self.query",
            f"{layer}.attention.self.key",
            f"{layer}.attention.self.value",
        ),
        "block_{i}.attention.out": (f"{layer}.attention.output.dense",),
        "block_{i}.attention.norm": (f"{layer}.attention.output.LayerNorm",),
        "block_{i}.ffn.up": (f"{layer}.intermediate.dense",),
        "block_{i}.ffn.down": (f"{layer}.output.dense",),
        "block_{i}.ffn.norm": (f"{layer}.output.LayerNorm",),
    }


BERT = Family(
    model_type="bert",
    class_prefix="Bert",
    tensor_prefix="bert.",
    read_config=read_bert_config,
    dropout_fields=DROPOUT_FIELDS,
    body=bert_body("bert."),
    heads=BERT_HEAD_MODULES,
    kerashub_class="Bert",
)
