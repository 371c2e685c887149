"""BERT, and its small relatives such as MiniLM."""

from tfbert._families.family import Architecture, Family, Fields


def bert_settings(fields: Fields, vocab_size: int = 30522, pad_id: int = 0) -> Architecture:
    fields.refuse_if_set("is_decoder", "add_cross_attention", "pruned_heads")
    # transformers 5 ignores this field, but weights that version 4 trained with it depend on it.
    if fields.get("position_embedding_type") not in (None, "absolute"):
        raise fields.refuse("position_embedding_type", "tfbert supports only 'absolute'")
    width = fields.count("hidden_size", 768)
    dropout = fields.share("hidden_dropout_prob", 0.1)
    return Architecture(
        vocab_size=fields.count("vocab_size", vocab_size),
        width=width,
        num_layers=fields.count("num_hidden_layers", 12),
        num_heads=fields.heads("num_attention_heads", width),
        ffn_width=fields.count("intermediate_size", 3072),
        num_positions=fields.count("max_position_embeddings", 512),
        num_segments=fields.count("type_vocab_size", 2),
        pad_id=fields.pad_id(pad_id),
        activation=fields.activation("hidden_act"),
        norm_epsilon=fields.share("layer_norm_eps", 1e-12),
        initializer_range=fields.share("initializer_range", 0.02),
        hidden_dropout=dropout,
        attention_dropout=fields.share("attention_probs_dropout_prob", 0.1),
        attention_output_dropout=dropout,
        head_activation="tanh",
        head_input_dropout=0.0,
        head_dropout=fields.share("classifier_dropout", dropout),
    )


BERT = Family(
    architecture="BertForSequenceClassification",
    prefix="bert.",
    settings=bert_settings,
    dropout_fields=("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"),
    modules={
        "embeddings.tokens": ("bert.embeddings.word_embeddings",),
        "embeddings.positions": ("bert.embeddings.position_embeddings",),
        "embeddings.segments": ("bert.embeddings.token_type_embeddings",),
        "embeddings.norm": ("bert.embeddings.LayerNorm",),
        "block_{i}.attention.qkv": (
            "bert.encoder.layer.{i}.attention.self.query",
            "bert.encoder.layer.{i}.attention.self.key",
            "bert.encoder.layer.{i}.attention.self.value",
        ),
        "block_{i}.attention.out": ("bert.encoder.layer.{i}.attention.output.dense",),
        "block_{i}.attention.norm": ("bert.encoder.layer.{i}.attention.output.LayerNorm",),
        "block_{i}.ffn.up": ("bert.encoder.layer.{i}.intermediate.dense",),
        "block_{i}.ffn.down": ("bert.encoder.layer.{i}.output.dense",),
        "block_{i}.ffn.norm": ("bert.encoder.layer.{i}.output.LayerNorm",),
        "head.dense": ("bert.pooler.dense",),
        "head.logits": ("classifier",),
    },
)
