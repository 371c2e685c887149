// A matrix multiplication of float32 operands, which are rounded to int16 or int8 on the way.
#include "call.h"
#include "copy.h"
#include "gelu.h"
#include "instruction_set.h"
#include "rounding.h"

namespace tfbert {
namespace {

// A task's part of the result. With one run of its operands, it fits the second-level cache.
constexpr int64_t kBlockRows = 96;
constexpr int64_t kBlockPanels = 2;
constexpr int64_t kRowsRoundedAtOnce = 48;
// Rows of a power of two bytes would all fall into the same few cache sets.
constexpr int64_t kStagedPanelStride = kPanelColumns + 16;

// The summed axis, cut into runs of about the same length.
class Runs {
  public:
    Runs(int64_t depth, int64_t bits)
        : depth_(depth),
          bits_(bits),
          count_(divide_up(depth, kLongestRun)),
          longest_(round_up(divide_up(depth, count_), kRunMultiple)) {}

    int64_t count() const { return count_; }
    bool is_int8() const { return bits_ == 8; }
    int64_t start(int64_t run) const { return run * longest_; }
    int64_t length(int64_t run) const { return min(longest_, depth_ - start(run)); }
    int64_t padded_length(int64_t run) const { return round_up(length(run), kRunMultiple); }
    int64_t words(int64_t run) const { return padded_length(run) * bits_ / 32; }

    int64_t panel_bytes() const {
        return static_cast<int64_t>(sizeof(Panel)) + longest_ * kPanelColumns * bits_ / 8;
    }

    Panel* panel(const Array& packed, int64_t index, int64_t run) const {
        return reinterpret_cast<Panel*>(packed.row<char>() +
                                        (index * count_ + run) * panel_bytes());
    }

  private:
    int64_t depth_;
    int64_t bits_;
    int64_t count_;
    int64_t longest_;
};

// A float32 operand, seen as lines along the summed axis.
struct Operand {
    Array array;
    bool lines_are_rows;
    bool applies_gelu;

    int64_t lines() const { return lines_are_rows ? array.rows : array.columns; }

    Block part(int64_t first_line, int64_t count, const Runs& runs, int64_t run) const {
        const int64_t start = runs.start(run);
        if (lines_are_rows) {
            return {array.row(first_line) + start, array.columns, count, runs.length(run)};
        }
        return {array.row(start) + first_line, array.columns, runs.length(run), count};
    }
};

void apply_gelu(float* values, int64_t length) {
    for (int64_t i = 0; i < length; i += kLanes) store(values + i, gelu(load(values + i)));
}

Runs runs_of(const Call& call) { return {call.integer("depth"), call.integer("bits")}; }

Operand left_of(const Call& call) {
    return {call.array("left"), !call.flag("transposes_left"), call.flag("gelu_of_left")};
}

Operand right_of(const Call& call) {
    return {call.array("right"), call.flag("transposes_right"), call.flag("gelu_of_right")};
}

// `rounded` is [runs, lines].
void round_rows(const Operand& left, const Runs& runs, int64_t first, int64_t run,
                RoundedRow* rounded) {
    const int64_t count = min(kRowsRoundedAtOnce, left.lines() - first);
    const Block source = left.part(first, count, runs, run);
    const int64_t length = runs.length(run);
    const int64_t padded = runs.padded_length(run);
    alignas(64) float staged[kRowsRoundedAtOnce][kLongestRun];
    if (left.lines_are_rows) {
        copy(source, staged[0], kLongestRun, 0);
    } else {
        copy_transposed(source, staged[0], kLongestRun);
    }
    const auto round = runs.is_int8() ? round_row_to_int8 : round_row_to_int16;
    for (int64_t row = 0; row < count; row++) {
        if (length < padded) memset(staged[row] + length, 0, (padded - length) * sizeof(float));
        if (left.applies_gelu) apply_gelu(staged[row], padded);
        round(staged[row], padded, rounded[run * left.lines() + first + row]);
    }
}

void round_panel(const Operand& right, const Runs& runs, int64_t index, int64_t run,
                 const Array& packed) {
    const int64_t first = index * kPanelColumns;
    const int64_t count = min(kPanelColumns, right.lines() - first);
    const Block source = right.part(first, count, runs, run);
    const int64_t padded = runs.padded_length(run);
    alignas(64) float staged[kLongestRun][kStagedPanelStride];
    if (count < kPanelColumns || runs.length(run) < padded) {
        memset(staged, 0, padded * sizeof staged[0]);
    }
    if (right.lines_are_rows) {
        copy_transposed(source, staged[0], kStagedPanelStride);
    } else {
        copy(source, staged[0], kStagedPanelStride, 0);
    }
    if (right.applies_gelu) {
        for (int64_t k = 0; k < padded; k++) apply_gelu(staged[k], kPanelColumns);
    }
    const auto round = runs.is_int8() ? round_panel_to_int8 : round_panel_to_int16;
    round(staged[0], kStagedPanelStride, padded, *runs.panel(packed, index, run));
}

// A task's group of lines and its run. Tasks follow the operand's order in memory.
struct Place {
    int64_t group;
    int64_t run;
};

Place place_of(int64_t task, const Operand& operand, int64_t groups, const Runs& runs) {
    if (operand.lines_are_rows) return {task / runs.count(), task % runs.count()};
    return {task % groups, task / groups};
}

// Rounds those of the two operands that the call has in float32.
void round_operands(const Call& call) {
    const Runs runs = runs_of(call);
    const Operand left = left_of(call);
    const Operand right = right_of(call);
    const Array packed = call.array("packed");
    auto* rounded = call.array("rounded_rows").row<RoundedRow>();
    const int64_t row_groups = divide_up(left.lines(), kRowsRoundedAtOnce);
    const int64_t panels = divide_up(right.lines(), kPanelColumns);
    const int64_t right_tasks = panels * runs.count();

    Threads threads = call.threads;
    // Waking a thread would take longer than rounding a few rows.
    if (panels == 0 && row_groups == 1) threads.count = 1;
    parallel_for(threads, right_tasks + row_groups * runs.count(), [&](int64_t task, int64_t) {
        if (task < right_tasks) {
            const Place place = place_of(task, right, panels, runs);
            round_panel(right, runs, place.group, place.run, packed);
        } else {
            const Place place = place_of(task - right_tasks, left, row_groups, runs);
            round_rows(left, runs, place.group * kRowsRoundedAtOnce, place.run, rounded);
        }
    });
}

class Multiplication {
  public:
    explicit Multiplication(const Call& call)
        : runs_(runs_of(call)),
          rounded_(call.array("rounded_rows").row<RoundedRow>()),
          packed_(call.array("packed")),
          first_panel_(call.integer("first_panel")),
          bias_(call.array("bias")),
          gelu_inputs_(call.array("gelu_inputs")),
          result_(call.array("result")),
          row_blocks_(divide_up(result_.rows, kBlockRows)),
          panels_(divide_up(result_.columns, kPanelColumns)) {}

    int64_t blocks() const { return row_blocks_ * divide_up(panels_, kBlockPanels); }

    void compute(int64_t block) const {
        const int64_t first_row = block % row_blocks_ * kBlockRows;
        const int64_t rows = min(kBlockRows, result_.rows - first_row);
        const int64_t first = block / row_blocks_ * kBlockPanels;
        const int64_t panels = min(kBlockPanels, panels_ - first);
        const auto multiply = runs_.is_int8() ? instruction_set().int8 : instruction_set().int16;

        alignas(64) float sums[kBlockPanels][kBlockRows * kPanelColumns];
        for (int64_t i = 0; i < panels; i++) {
            memset(sums[i], 0, rows * kPanelColumns * sizeof(float));
        }
        for (int64_t run = 0; run < runs_.count(); run++) {
            for (int64_t i = 0; i < panels; i++) {
                multiply({
                    .rows = rounded_ + run * result_.rows + first_row,
                    .row_count = rows,
                    .panel = runs_.panel(packed_, first_panel_ + first + i, run),
                    .words = runs_.words(run),
                    .sums = sums[i],
                });
            }
        }
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t i = 0; i < panels; i++) {
                finish(sums[i] + row * kPanelColumns, first_row + row, (first + i) * kPanelColumns);
            }
        }
    }

  private:
    // Writes one row of one panel, plus the bias, or times GELU's slope for a gradient.
    void finish(const float* sums, int64_t row, int64_t column) const {
        const float* bias = bias_.is_given() ? bias_.row() + column : nullptr;
        const float* inputs = gelu_inputs_.is_given() ? gelu_inputs_.row(row) + column : nullptr;
        float* result = result_.row(row) + column;
        const int64_t columns = min(kPanelColumns, result_.columns - column);
        for_each_vector(columns, [&](int64_t i, int64_t count) ALWAYS_INLINE {
            Floats values = load(sums + i);
            if (bias) values += load(bias + i, count);
            if (inputs) values *= gelu_slope(load(inputs + i, count));
            store(result + i, values, count);
        });
    }

    Runs runs_;
    const RoundedRow* rounded_;
    Array packed_;
    int64_t first_panel_;
    Array bias_;
    Array gelu_inputs_;
    Array result_;
    int64_t row_blocks_;
    int64_t panels_;
};

}  // namespace

const char* tfbert_pack(const Call& call) {
    round_operands(call);
    return nullptr;
}

const char* tfbert_matmul(const Call& call) {
    round_operands(call);
    const Multiplication multiplication(call);
    parallel_for(call.threads, multiplication.blocks(),
                 [&](int64_t block, int64_t) { multiplication.compute(block); });
    return nullptr;
}

// The 32-bit words that one panel takes, over all runs.
EXPORTED int64_t tfbert_panel_words(int64_t depth, int64_t bits) {
    const Runs runs(depth, bits);
    return runs.count() * runs.panel_bytes() / 4;
}

// The 32-bit words that one row of the left operand takes, over all runs.
EXPORTED int64_t tfbert_row_words(int64_t depth) {
    return Runs(depth, 16).count() * static_cast<int64_t>(sizeof(RoundedRow)) / 4;
}

}  // namespace tfbert
