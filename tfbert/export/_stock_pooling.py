"""From [B, L, D] hidden states to a vector for each text, in Keras's own layers."""

from tfbert._families.embedder import VECTOR_NORM_EPSILON, Projection, VectorDropout, VectorNorm
from tfbert._models import Tensor
from tfbert._models.kernels import MASKED_SCORE
from tfbert.export._stock_parts import StockLayers, activated, dropped, layers, ops


def pooled(hidden: Tensor, mask: Tensor, pooling: str, skipped_tokens: int = 0) -> Tensor:
    numbers = ops.cumsum(mask, axis=1) * mask  # from 1, and 0 at padding
    is_pooled = ops.greater(numbers, skipped_tokens)
    if pooling == "max":
        return ops.max(ops.where(ops.expand_dims(is_pooled, 2), hidden, MASKED_SCORE), axis=1)
    if pooling == "cls":
        is_pooled = ops.equal(numbers, skipped_tokens + 1)
    elif pooling == "lasttoken":
        is_pooled = ops.equal(numbers, ops.max(numbers, axis=1, keepdims=True))
    shares = ops.cast(is_pooled, "float32")
    if pooling == "weightedmean":
        shares = shares * ops.cast(numbers, "float32")
    totals = ops.sum(shares, axis=1, keepdims=True)
    shares = shares / (ops.sqrt(totals) if pooling == "mean_sqrt_len_tokens" else totals)
    return layers.Dot(1, name="first_token" if pooling == "cls" else pooling)([shares, hidden])


def embedded(stock: StockLayers, hidden: Tensor, mask: Tensor) -> Tensor:
    """Return each text's vector, or the logits of a few-shot model or a cross-encoder."""
    embedder = stock.architecture.embedder
    assert embedder
    parts = [pooled(hidden, mask, how, embedder.skipped_tokens) for how in embedder.poolings]
    vectors = layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
    for number, layer in embedder.numbered_layers.items():
        if isinstance(layer, Projection):
            vectors = _projected(stock, f"head.dense_{number}", layer, vectors)
        elif isinstance(layer, VectorNorm):
            config = {"epsilon": VECTOR_NORM_EPSILON}
            vectors = stock.apply(f"head.norm_{number}", layers.LayerNormalization, config, vectors)
        elif isinstance(layer, VectorDropout):
            vectors = dropped(vectors, layer.rate)
        else:
            vectors = layers.UnitNormalization()(vectors)
    if embedder.kept_width:
        vectors = vectors[:, : embedder.width]
    if embedder.scorer:
        return _projected(stock, "head.logits", embedder.scorer, vectors)
    has_labels = "head.logits.kernel" in stock.arrays
    return stock.dense("head.logits", vectors) if has_labels else vectors


def _projected(stock: StockLayers, name: str, layer: Projection, vectors: Tensor) -> Tensor:
    outputs = activated(stock.dense(name, vectors), layer.activation)
    if not layer.has_residual:
        return outputs
    if layer.input_width != layer.width:
        vectors = stock.dense(f"{name}.residual", vectors)
    return outputs + vectors
