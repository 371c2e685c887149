"""DistilBERT: no segments, no dropout after attention's output, and a ReLU head."""

from tfbert._families.family import Architecture, Family, Fields


def _settings(fields: Fields) -> Architecture:
    fields.refuse_if_set("pruned_heads")
    width = fields.count(fields.spelling("dim", "hidden_size"), 768)
    # sinusoidal_pos_embds decides only how a table starts out, and the checkpoint holds the table.
    return Architecture(
        vocab_size=fields.count("vocab_size", 30522),
        width=width,
        num_layers=fields.count(fields.spelling("n_layers", "num_hidden_layers"), 6),
        num_heads=fields.heads(fields.spelling("n_heads", "num_attention_heads"), width),
        ffn_width=fields.count("hidden_dim", 3072),
        num_positions=fields.count("max_position_embeddings", 512),
        num_segments=0,
        pad_id=fields.pad_id(0),
        activation=fields.activation("activation"),
        norm_epsilon=1e-12,
        initializer_range=fields.share("initializer_range", 0.02),
        hidden_dropout=fields.share("dropout", 0.1),
        attention_dropout=fields.share("attention_dropout", 0.1),
        attention_output_dropout=0.0,
        head_activation="relu",
        head_input_dropout=0.0,
        head_dropout=fields.share("seq_classif_dropout", 0.2),
        token_head_dropout=fields.share("dropout", 0.1),
    )


DISTILBERT = Family(
    architecture="DistilBertForSequenceClassification",
    prefix="distilbert.",
    settings=_settings,
    dropout_fields=("dropout", "attention_dropout", "seq_classif_dropout"),
    modules={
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
        "head.dense": ("pre_classifier",),
        "head.logits": ("classifier",),
    },
)
