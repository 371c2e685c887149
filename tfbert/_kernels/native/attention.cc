// Attention in float32, on each sequence's own length. A task is one head of one sequence.
//
// Tokens lie on a flat axis, each with its sequence's id or a negative one for padding. The scores
// exist only for a block of queries at a time, and the gradients compute them again.
#include "call.h"
#include "copy.h"
#include "dropout.h"
#include "instruction_set.h"

namespace tfbert {
namespace {

constexpr int64_t kBlockQueries = 48;
constexpr float kHiddenScore = -3e38F;

// From a sequence's first token to just past its last.
struct Span {
    int32_t start;
    int32_t end;

    int64_t length() const { return end - start; }
};

// Returns the length of the longest.
int64_t find_spans(const Array& ids, const Array& spans) {
    memset(spans.data, 0, spans.rows * sizeof(Span));
    int64_t longest = 0;
    for (int32_t token = 0; token < ids.columns; token++) {
        const int32_t id = ids.row<int32_t>()[token];
        if (id >= spans.rows) return INT64_MAX;
        if (id < 0) continue;
        Span& span = spans.row<Span>()[id];
        if (span.end == 0) span.start = token;
        span.end = token + 1;
        longest = max(longest, span.length());
    }
    return longest;
}

void clear_padding(const Array& ids, const Array& result) {
    for (int64_t token = 0; token < result.rows; token++) {
        if (ids.row<int32_t>()[token] < 0) memset(result.row(token), 0, result.columns * 4);
    }
}

// A matrix in a worker's scratch memory.
struct Matrix {
    float* data;
    int64_t stride;

    float* row(int64_t index) const { return data + index * stride; }
};

// Offsets in a worker's scratch memory, in floats.
struct Layout {
    int64_t key_stride;
    int64_t head_stride;
    int64_t by_feature;  // the size of [head width, keys]
    int64_t by_key;      // the size of [keys, head width]
    int64_t scores;      // the size of [queries of a block, keys]
    int64_t by_query;    // the size of [queries of a block, head width]

    Layout(int64_t keys, int64_t head_width)
        // An odd number of cache lines, so that the rows fall into different cache sets.
        : key_stride(round_up(keys, 2 * kLanes) + kLanes),
          head_stride(round_up(head_width, kLanes)),
          by_feature(head_width * key_stride),
          by_key(key_stride * head_stride),
          scores(kBlockQueries * key_stride),
          by_query(kBlockQueries * head_stride) {}

    int64_t size() const {
        return 2 * (key_stride + by_feature + scores) + 3 * (by_key + by_query);
    }
};

// What all tasks of a call share.
struct Problem {
    Array queries;
    Array keys_values;  // its last columns are the keys and the values
    Array query_spans;
    Array key_spans;
    const int32_t* key_ids;
    const uint32_t* query_seeds;
    const uint32_t* key_seeds;
    const uint32_t* site;
    Dropout dropout;
    int64_t heads;
    int64_t head_width;
    int64_t window;
    float scale;

    explicit Problem(const Call& call)
        : queries(call.array("queries")),
          keys_values(call.array("keys_values").is_given() ? call.array("keys_values") : queries),
          query_spans(call.array("query_spans")),
          key_spans(call.array("key_spans")),
          key_ids(call.array("key_ids").row<int32_t>()),
          query_seeds(call.array("query_seeds").row<uint32_t>()),
          key_seeds(call.array("key_seeds").row<uint32_t>()),
          site(call.array("site").row<uint32_t>()),
          dropout(call),
          heads(call.integer("heads")),
          head_width(call.integer("head_width")),
          window(call.integer("window")),
          scale(call.real("scale")) {}
};

class Head {
  public:
    Head(const Problem& problem, int64_t task, float* scratch)
        : problem_(problem),
          sequence_(static_cast<int32_t>(task / problem.heads)),
          head_(task % problem.heads),
          width_(problem.head_width),
          query_span_(problem.query_spans.row<Span>()[sequence_]),
          key_span_(problem.key_spans.row<Span>()[sequence_]),
          layout_(key_span_.length(), width_),
          free_(scratch) {}

    void attend(const Array& result) {
        read_keys();
        const Matrix values = padded_copy(value_block(problem_.keys_values), layout_.by_key);
        const Matrix weights = take(layout_.scores, layout_.key_stride);
        const Matrix context = take(layout_.by_query, layout_.head_stride);
        for (int64_t first = 0; first < query_span_.length(); first += kBlockQueries) {
            choose_block(first);
            multiply_by_keys(query_block(problem_.queries), keys_by_feature_, weights);
            for (int64_t i = 0; i < queries_; i++) {
                softmax(i, weights.row(i));
                if (problem_.query_seeds) drop(i, weights.row(i));
            }
            sum_over_keys(weights, values, context);
            write(context, query_block(result));
        }
    }

    void differentiate(const Array& upstream, const Array& of_queries,
                       const Array& of_keys_values) {
        read_keys();
        const Matrix values_by_feature = transposed_copy(value_block(problem_.keys_values));
        const Matrix keys = padded_copy(key_block(problem_.keys_values), layout_.by_key);
        const Matrix of_keys = zeros_by_key();
        const Matrix of_values = zeros_by_key();
        const Matrix weights = take(layout_.scores, layout_.key_stride);
        const Matrix of_scores = take(layout_.scores, layout_.key_stride);
        const Matrix of_block = take(layout_.by_query, layout_.head_stride);
        float* const free_for_block = free_;
        for (int64_t first = 0; first < query_span_.length(); first += kBlockQueries) {
            choose_block(first);
            free_ = free_for_block;
            const Matrix queries = padded_copy(query_block(problem_.queries), layout_.by_query);
            const Matrix given = padded_copy(query_block(upstream), layout_.by_query);
            multiply_by_keys({queries.data, queries.stride, queries_, width_}, keys_by_feature_,
                             weights);
            multiply_by_keys({given.data, given.stride, queries_, width_}, values_by_feature,
                             of_scores);
            for (int64_t i = 0; i < queries_; i++) {
                softmax(i, weights.row(i));
                through_softmax(i, weights.row(i), of_scores.row(i));
            }
            sum_over_keys(of_scores, keys, of_block);
            write(of_block, query_block(of_queries));
            add_over_queries(of_scores, queries, of_keys);
            add_over_queries(weights, given, of_values);
        }
        write(of_keys, key_block(of_keys_values));
        write(of_values, value_block(of_keys_values));
    }

  private:
    Block query_block(const Array& array) const {
        return {array.row(query_span_.start + first_query_) + head_ * width_, array.columns,
                queries_, width_};
    }

    Block key_block(const Array& array) const {
        Block block = value_block(array);
        block.data -= problem_.heads * width_;
        return block;
    }

    Block value_block(const Array& array) const {
        const int64_t column = array.columns - (problem_.heads - head_) * width_;
        return {array.row(key_span_.start) + column, array.columns, key_span_.length(), width_};
    }

    Matrix take(int64_t size, int64_t stride) {
        const Matrix matrix = {free_, stride};
        free_ += size;
        return matrix;
    }

    Matrix zeros_by_key() {
        const Matrix matrix = take(layout_.by_key, layout_.head_stride);
        memset(matrix.data, 0, key_span_.length() * matrix.stride * sizeof(float));
        return matrix;
    }

    Matrix padded_copy(const Block& block, int64_t size) {
        const Matrix matrix = take(size, layout_.head_stride);
        copy(block, matrix.data, matrix.stride);
        return matrix;
    }

    Matrix transposed_copy(const Block& block) {
        const Matrix matrix = take(layout_.by_feature, layout_.key_stride);
        const int64_t last_vector = block.rows / kLanes * kLanes;
        for (int64_t i = 0; i < width_; i++) store(matrix.row(i) + last_vector, Floats{});
        copy_transposed(block, matrix.data, matrix.stride);
        return matrix;
    }

    static void write(const Matrix& source, const Block& target) {
        for (int64_t row = 0; row < target.rows; row++) {
            float* to = const_cast<float*>(target.data) + row * target.stride;
            const float* from = source.row(row);
            for_each_vector(target.columns, [&](int64_t i, int64_t count) ALWAYS_INLINE {
                store(to + i, load(from + i), count);
            });
        }
    }

    // A mask may leave padding inside a span, which its id tells apart.
    void read_keys() {
        const int64_t length = key_span_.length();
        keys_by_feature_ = transposed_copy(key_block(problem_.keys_values));
        key_ids_ = take(layout_.key_stride, 0).data;
        memset(key_ids_, -1, layout_.key_stride * sizeof(int32_t));
        memcpy(key_ids_, problem_.key_ids + key_span_.start, length * sizeof(int32_t));
        key_seeds_ = take(layout_.key_stride, 0).data;
        if (!problem_.key_seeds) return;
        memset(key_seeds_, 0, layout_.key_stride * sizeof(uint32_t));
        memcpy(key_seeds_, problem_.key_seeds + key_span_.start, length * sizeof(uint32_t));
    }

    // Scores are computed only for the keys that some query of the block may see.
    void choose_block(int64_t first) {
        first_query_ = first;
        queries_ = min(kBlockQueries, query_span_.length() - first);
        first_key_ = 0;
        keys_ = key_span_.length();
        if (problem_.window) {
            first_key_ = max<int64_t>(0, first - problem_.window) / kLanes * kLanes;
            keys_ = min(keys_, first + queries_ + problem_.window) - first_key_;
        }
    }

    void multiply_by_keys(const Block& left, const Matrix& by_feature, const Matrix& scores) const {
        kInstructionSet.float32({
            .rows = queries_,
            .depth = width_,
            .columns = round_up(keys_, kLanes),
            .left = left.data,
            .left_row_stride = left.stride,
            .left_depth_stride = 1,
            .right = by_feature.data + first_key_,
            .right_stride = by_feature.stride,
            .result = scores.data,
            .result_stride = scores.stride,
        });
    }

    void sum_over_keys(const Matrix& scores, const Matrix& by_key, const Matrix& by_query) const {
        kInstructionSet.float32({
            .rows = queries_,
            .depth = keys_,
            .columns = layout_.head_stride,
            .left = scores.data,
            .left_row_stride = scores.stride,
            .left_depth_stride = 1,
            .right = by_key.row(first_key_),
            .right_stride = by_key.stride,
            .result = by_query.data,
            .result_stride = by_query.stride,
        });
    }

    void add_over_queries(const Matrix& scores, const Matrix& by_query,
                          const Matrix& by_key) const {
        kInstructionSet.float32({
            .rows = keys_,
            .depth = queries_,
            .columns = layout_.head_stride,
            .left = scores.data,
            .left_row_stride = 1,
            .left_depth_stride = scores.stride,
            .right = by_query.data,
            .right_stride = by_query.stride,
            .result = by_key.row(first_key_),
            .result_stride = by_key.stride,
            .adds = true,
        });
    }

    void softmax(int64_t query, float* scores) const {
        const int64_t keys = keys_;
        const float* ids = key_ids_ + first_key_;
        const int32_t sequence = sequence_;
        const float scale = problem_.scale;
        const auto window = static_cast<int32_t>(problem_.window);
        const auto place = static_cast<int32_t>(first_query_ + query - first_key_);
        Floats highest = splat(kHiddenScore);
        for (int32_t key = 0; key < keys; key += kLanes) {
            Ints is_visible = load<Ints>(ids + key) == sequence;
            if (window) {
                const Ints offsets = kLaneNumbers + (key - place);
                is_visible &= (offsets <= window) & (offsets >= -window);
            }
            const Floats values = is_visible ? load(scores + key) * scale : splat(kHiddenScore);
            highest = max(highest, values);
            store(scores + key, values);
        }
        highest = max_of_lanes(highest);
        Floats sums = {};
        for (int64_t key = 0; key < keys; key += kLanes) {
            const Floats values = exp(load(scores + key) - highest);
            sums += values;
            store(scores + key, values);
        }
        const Floats inverse = 1 / sum_of_lanes(sums);
        for (int64_t key = 0; key < keys; key += kLanes) {
            store(scores + key, load(scores + key) * inverse);
        }
    }

    uint32_t row_key(int64_t query) const {
        const uint32_t seed = problem_.query_seeds[query_span_.start + first_query_ + query];
        return Dropout::row_key(seed, problem_.site[head_]);
    }

    void drop(int64_t query, float* weights) const {
        const Dropout dropout = problem_.dropout;
        const uint32_t row = row_key(query);
        const float* seeds = key_seeds_ + first_key_;
        for (int64_t key = 0, keys = keys_; key < keys; key += kLanes) {
            const Ints is_kept = dropout.is_kept(row, load<Words>(seeds + key));
            store(weights + key, dropout.apply(load(weights + key), is_kept));
        }
    }

    // Turns the gradients of the dropped weights into those of the scores, and drops `weights`.
    void through_softmax(int64_t query, float* weights, float* gradients) const {
        if (problem_.query_seeds) drop(query, gradients);
        const int64_t keys = keys_;
        const float scale = problem_.scale;
        Floats sums = {};
        for (int64_t key = 0; key < keys; key += kLanes) {
            sums += load(weights + key) * load(gradients + key);
        }
        const Floats mean = sum_of_lanes(sums);
        for (int64_t key = 0; key < keys; key += kLanes) {
            store(gradients + key, load(weights + key) * (load(gradients + key) - mean) * scale);
        }
        if (problem_.query_seeds) drop(query, weights);
    }

    const Problem& problem_;
    int32_t sequence_;
    int64_t head_;
    int64_t width_;
    Span query_span_;
    Span key_span_;
    Layout layout_;
    float* free_;  // the scratch memory not yet taken
    Matrix keys_by_feature_ = {};
    float* key_ids_ = nullptr;
    float* key_seeds_ = nullptr;
    // The current block, counted from the start of the spans.
    int64_t first_query_ = 0;
    int64_t queries_ = 0;
    int64_t first_key_ = 0;
    int64_t keys_ = 0;
};

template <class Work>
const char* for_each_head(const Call& call, const Work& work) {
    const Problem problem(call);
    const int64_t longest = call.integer("longest");
    if (find_spans(call.array("query_ids"), problem.query_spans) > longest ||
        find_spans(call.array("key_ids"), problem.key_spans) > longest) {
        return "each sequence id must be below the number of examples, and stay in one row";
    }
    const Array scratch = call.array("scratch");
    Threads threads = call.threads;
    threads.count = min(threads.count, scratch.rows);
    parallel_for(threads, problem.key_spans.rows * problem.heads,
                 [&](int64_t task, int64_t worker) {
                     Head head(problem, task, scratch.row(worker));
                     work(head);
                 });
    return nullptr;
}

}  // namespace

const char* tfbert_attention(const Call& call) {
    const Array result = call.array("result");
    clear_padding(call.array("query_ids"), result);
    return for_each_head(call, [&](Head& head) { head.attend(result); });
}

// Without `of_keys_values`, all three gradients are columns of `of_queries`.
const char* tfbert_attention_gradients(const Call& call) {
    const Array upstream = call.array("upstream");
    const Array of_queries = call.array("of_queries");
    const Array separate = call.array("of_keys_values");
    clear_padding(call.array("query_ids"), of_queries);
    clear_padding(call.array("key_ids"), separate);
    const Array of_keys_values = separate.is_given() ? separate : of_queries;
    return for_each_head(
        call, [&](Head& head) { head.differentiate(upstream, of_queries, of_keys_values); });
}

// The floats that a worker needs in `scratch`.
EXPORTED int64_t tfbert_attention_scratch(int64_t longest, int64_t head_width) {
    return Layout(longest, head_width).size();
}

}  // namespace tfbert
