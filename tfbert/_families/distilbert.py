"""DistilBERT: no segments, no dropout after attention's output, and a ReLU head."""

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
from tfbert._families.bert import BERT_HEAD_MODULES, masked_lm_head
from tfbert._families.config_fields import ConfigFields
from tfbert._families.family import Family
from tfbert._families.heads import (
    MASKED_LM,
    QUESTION_ANSWERING,
    SEQUENCE_CLASSIFICATION,
    TOKEN_CLASSIFICATION,
)


def _read_config(fields: ConfigFields) -> Architecture:
    fields.refuse_if_set("pruned_heads")
    width = fields.count(fields.spelling("dim", "hidden_size"), 768)
    num_heads = fields.num_heads(fields.spelling("n_heads", "num_attention_heads"), width)
    dropout = fields.fraction("dropout", 0.1)
    spread = fields.fraction("initializer_range", 0.02)
    # sinusoidal_pos_embds decides only how a table starts out, and the checkpoint holds the table.
    positions = LearnedPositions(rows=fields.count("max_position_embeddings", 512))
    return Architecture(
        width=width,
        num_layers=fields.count(fields.spelling("n_layers", "num_hidden_layers"), 6),
        embeddings=Embeddings(
            vocab_size=fields.count("vocab_size", 30522),
            width=width,
            padding_id=fields.pad_id(0),
            dropout=dropout,
        ),
        positions=Positions(most_tokens=positions.most_tokens, learned=positions),
        norm=Norm(epsilon=1e-12),
        attention=Attention(
            num_heads=num_heads,
            head_width=width // num_heads,
            dropout=fields.fraction("attention_dropout", 0.1),
            output_dropout=0.0,
        ),
        feed_forward=FeedForward(
            width=fields.count("hidden_dim", 3072),
            activation=fields.activation("activation"),
            output_dropout=dropout,
        ),
        heads={
            SEQUENCE_CLASSIFICATION: HeadLayers(
                dropout=fields.fraction("seq_classif_dropout", 0.2),
                logits_spread=spread,
                dense=HeadDense(activation="relu"),
            ),
            TOKEN_CLASSIFICATION: HeadLayers(dropout=dropout, logits_spread=spread),
            QUESTION_ANSWERING: HeadLayers(
                dropout=fields.fraction("qa_dropout", 0.1), logits_spread=spread
            ),
            **masked_lm_head(
                fields, HeadDense(activation=fields.activation("activation"), has_norm=True)
            ),
        },
        initializer_range=spread,
    )


DISTILBERT = Family(
    model_type="distilbert",
    class_prefix="DistilBert",
    tensor_prefix="distilbert.",
    read_config=_read_config,
    dropout_fields=("dropout", "attention_dropout", "seq_classif_dropout"),
    more_dropout_fields=("qa_dropout",),
    body={
        "embeddings.tokens": ("distilbert.embeddings.word_embeddings",),
        "embeddings.positions": ("distilbert.embeddings.position_embeddings",),
        "embeddings.norm": ("distilbert.embeddings.LayerNorm",),
        "block_{i}.attention.qkv": (
            "distilbert.transformer.layer.{i}.attention.q_lin",
            "distilbert.transformer.layer.{i}.attention.k_lin",
            "distilbert.transformer.layer.{i}.attention.v_lin",
        ),
        "block_{i}.attention.out": ("distilbert.transformer.layer.{i}.attention.out_lin",),
        "block_{i}.attention.norm": ("distilbert.transformer.layer.{i}.sa_layer_norm",),
        "block_{i}.ffn.up": ("distilbert.transformer.layer.{i}.ffn.lin1",),
        "block_{i}.ffn.down": ("distilbert.transformer.layer.{i}.ffn.lin2",),
        "block_{i}.ffn.norm": ("distilbert.transformer.layer.{i}.output_layer_norm",),
    },
    heads={
        **BERT_HEAD_MODULES,
        SEQUENCE_CLASSIFICATION: {
            "head.dense": ("pre_classifier",),
            "head.logits": ("classifier",),
        },
        MASKED_LM: {
            "head.dense": ("vocab_transform",),
            "head.norm": ("vocab_layer_norm",),
            "head.words": ("vocab_projector",),
        },
    },
    kerashub_class="DistilBert",
)
