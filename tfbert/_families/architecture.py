"""Everything in a checkpoint that changes the numbers, apart from its weights.

An architecture is composed of small values, each with a layer behind it in `_models`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from tfbert._families.embedder import EmbedderLayers
from tfbert._families.heads import EMBEDDING, SEQUENCE_CLASSIFICATION, Axis, HeadClass


@dataclass(frozen=True, kw_only=True)
class Embeddings:
    vocab_size: int
    width: int  # they are projected to the model's width if that differs
    padding_id: int | None  # its row gets no gradient
    dropout: float
    has_norm: bool = True
    num_segments: int = 0
    reads_segments: bool = True  # false where the tokenizer passes none to the model
    is_always_projected: bool = False


@dataclass(frozen=True, kw_only=True)
class LearnedPositions:
    """A table with a row for each position, which is added to the tokens' embeddings."""

    rows: int
    # If set, positions are numbered from the row after this one, and padding takes this one.
    padding_id: int | None = None
    first_row: int = 0  # otherwise they are numbered from this one

    @property
    def most_tokens(self) -> int:
        if self.padding_id is None:
            return self.rows - self.first_row
        return self.rows - self.padding_id - 1


@dataclass(frozen=True, kw_only=True)
class RotaryPositions:
    """Queries and keys are rotated by an angle that grows with their position."""

    bases: tuple[float, ...]  # for each layer
    stretch: float = 1.0  # every angle is divided by it


@dataclass(frozen=True, kw_only=True)
class RelativePositions:
    """A learned bias on attention for each bucket of distances, which all layers share."""

    buckets: int
    max_distance: int  # larger distances share the last bucket


@dataclass(frozen=True, kw_only=True)
class DisentangledPositions:
    """A learned vector for each bucket of distances, which queries and keys are scored against."""

    buckets: int  # in each direction
    max_distance: int | None  # up to which they grow logarithmically; None: each has one distance
    has_norm: bool
    scores_queries: bool
    scores_keys: bool


@dataclass(frozen=True, kw_only=True)
class Positions:
    """The ways in which a model knows its tokens' order. It may combine several."""

    most_tokens: int
    learned: LearnedPositions | None = None
    rotary: RotaryPositions | None = None
    relative: RelativePositions | None = None
    disentangled: DisentangledPositions | None = None

    @property
    def bias_scores(self) -> bool:
        """Whether they add to attention's scores."""
        return bool(self.relative or self.disentangled)


@dataclass(frozen=True, kw_only=True)
class Norm:
    epsilon: float
    kind: Literal["layer", "rms"] = "layer"  # an RMS norm subtracts no mean
    # Before attention and the feed-forward part, or after their residual sums.
    place: Literal["before", "after"] = "after"
    has_bias: bool = True

    @property
    def comes_first(self) -> bool:
        """Whether it precedes each part of a block. One more then follows the last block."""
        return self.place == "before"


@dataclass(frozen=True, kw_only=True)
class Attention:
    num_heads: int
    head_width: int
    dropout: float  # on the attention weights
    output_dropout: float
    is_scaled: bool = True  # by the root of a head's width
    score_terms: int = 1  # how many dot products a score sums; the scale counts them all
    has_bias: bool = True
    windows: tuple[int | None, ...] = ()  # for each layer, how far a token sees to each side

    @property
    def width(self) -> int:
        """The width of all heads together."""
        return self.num_heads * self.head_width

    @property
    def scale(self) -> float:
        return (self.head_width * self.score_terms) ** -0.5

    def window(self, layer: int) -> int | None:
        """Return how far a layer's tokens see to each side, or None if they see everything."""
        return self.windows[layer] if self.windows else None


@dataclass(frozen=True, kw_only=True)
class FeedForward:
    width: int
    activation: str
    output_dropout: float
    inner_dropout: float = 0.0
    is_gated: bool = False
    has_bias: bool = True
    lacks_up_bias: bool = False  # in the first layer, even if the second has one

    @property
    def has_up_bias(self) -> bool:
        return self.has_bias and not self.lacks_up_bias

    @property
    def up_width(self) -> int:
        """The width of the first layer's output, which holds the gates too."""
        return 2 * self.width if self.is_gated else self.width


@dataclass(frozen=True, kw_only=True)
class Convolution:
    """Over the embeddings of neighbouring tokens. It is added to the first block's output."""

    size: int
    activation: str


@dataclass(frozen=True, kw_only=True)
class HeadDense:
    """A hidden layer between the encoder and the logits."""

    activation: str
    input_dropout: float = 0.0
    has_bias: bool = True
    has_norm: bool = False


@dataclass(frozen=True, kw_only=True)
class HeadLayers:
    """The layers that one of transformers' classes puts on the encoder."""

    dropout: float  # before the logits
    logits_spread: float  # the standard deviation of new logits' weights
    dense: HeadDense | None = None
    # Of a text's tokens, in a head for whole texts.
    pooling: Literal["first", "mean", "last"] = "first"


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """A second stack of the same blocks, each of which also attends to the encoder's output."""

    num_layers: int
    start_id: int
    end_id: int
    pad_id: int
    scales_output: bool
    is_tied: bool  # whether the token embeddings also give the logits
    reads_source: bool = False  # under a classifier, it is shown the source and writes nothing


@dataclass(frozen=True, kw_only=True)
class Architecture:
    width: int
    num_layers: int
    embeddings: Embeddings
    positions: Positions
    norm: Norm
    attention: Attention
    feed_forward: FeedForward
    heads: Mapping[HeadClass, HeadLayers]
    initializer_range: float
    final_dropout: float = 0.0  # after the norm that follows the last block
    shares_layers: bool = False  # whether every block has the first one's weights
    convolution: Convolution | None = None
    decoder: Decoder | None = None
    embedder: EmbedderLayers | None = None

    @property
    def projects_embeddings(self) -> bool:
        return self.embeddings.is_always_projected or self.embeddings.width != self.width

    @property
    def generates(self) -> bool:
        return self.decoder is not None and not self.decoder.reads_source

    @property
    def attends_in_rows(self) -> bool:
        """Whether some attention needs rows of tokens, even where tfbert's own kernels run."""
        return self.positions.bias_scores or self.decoder is not None

    def attention_knows_positions(self, layer: int) -> bool:
        """Return whether a layer's scores depend on how far apart two tokens lie."""
        positions = self.positions
        by_distance = positions.rotary or positions.relative or positions.disentangled
        return bool(by_distance or self.attention.window(layer))

    def has_attention_norm(self, layer: int) -> bool:
        """Return False for an encoder layer whose input the embeddings have just normalized."""
        return not (layer == 0 and self.norm.comes_first and self.embeddings.has_norm)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the model's inputs, for padded batches."""
        names = ["token_ids", "padding_mask"]
        if self.embeddings.num_segments > 1:
            names.append("segment_ids")
        if self.generates:
            names.append("decoder_token_ids")
        return tuple(names)

    def reading_segments(self, reads_segments: bool) -> "Architecture":
        return replace(self, embeddings=replace(self.embeddings, reads_segments=reads_segments))

    def reads_first_tokens(self, head: HeadClass) -> bool:
        """Return whether a head reads nothing but each text's first token."""
        return head.axis is Axis.EXAMPLE and self.heads[head].pooling == "first"

    def under(self, head: HeadClass) -> "Architecture":
        if self.decoder is None:
            return self
        reads_source = head.axis is not Axis.TARGET_TOKEN
        return replace(self, decoder=replace(self.decoder, reads_source=reads_source))

    def with_embedder(self, embedder: EmbedderLayers | None) -> "Architecture":
        if embedder is None:
            return self
        reads_first_token = embedder.poolings == ("cls",) and not embedder.skipped_tokens
        head = HeadLayers(
            dropout=0.0,
            logits_spread=self.initializer_range,
            pooling="first" if reads_first_token else "mean",
        )
        kind = SEQUENCE_CLASSIFICATION if embedder.scorer else EMBEDDING
        return replace(self, embedder=embedder, decoder=None, heads={**self.heads, kind: head})
