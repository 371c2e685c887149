// A matrix multiplication of float32 operands, which are rounded to int16 or int8 on the way.
#include "call.h"
#include "gelu.h"
#include "instruction_set.h"
#include "rounding.h"

namespace tfbert {
namespace {

// A task's part of the result. With one run of its operands, it fits the second-level cache.
constexpr int64_t kBlockRows = 120;
constexpr int64_t kBlockPanels = 2;

// The summed axis, cut into runs of about the same length.
class Runs {
  public:
    Runs(int64_t depth, int64_t bits)
        : depth_(depth),
          bits_(bits),
          count_(divide_up(depth, kMostWords * 32 / bits)),
          longest_(padded_length(divide_up(depth, count_), bits)) {}

    explicit Runs(const Call& call) : Runs(call.integer("depth"), call.integer("bits")) {}

    int64_t count() const { return count_; }
    int64_t bits() const { return bits_; }
    int64_t start(int64_t run) const { return run * longest_; }
    int64_t length(int64_t run) const { return min(longest_, depth_ - start(run)); }

    int64_t panel_bytes() const {
        return static_cast<int64_t>(sizeof(Panel)) + longest_ * kPanelColumns * bits_ / 8;
    }

    // `packed` has a row for each panel, which holds all its runs.
    Panel* panel(const Array& packed, int64_t index, int64_t run) const {
        return reinterpret_cast<Panel*>(reinterpret_cast<char*>(packed.row(index)) +
                                        run * panel_bytes());
    }

  private:
    int64_t depth_;
    int64_t bits_;
    int64_t count_;
    int64_t longest_;
};

// A float32 operand, seen as lines along the summed axis. A task rounds one run of 64 lines.
struct Operand {
    Array array;
    bool lines_are_rows;
    bool applies_gelu;
    Runs runs;

    int64_t lines() const { return lines_are_rows ? array.rows : array.columns; }
    int64_t groups() const { return divide_up(lines(), kPanelColumns); }
    int64_t tasks() const { return groups() * runs.count(); }

    // Tasks follow the operand's order in memory.
    int64_t group(int64_t task) const {
        return lines_are_rows ? task / runs.count() : task % groups();
    }

    int64_t run(int64_t task) const {
        return lines_are_rows ? task % runs.count() : task / groups();
    }

    Lines part(int64_t task) const {
        const int64_t first = group(task) * kPanelColumns;
        const int64_t count = min(kPanelColumns, lines() - first);
        const int64_t start = runs.start(run(task));
        const int64_t length = runs.length(run(task));
        const Block block = lines_are_rows
                                ? Block{array.row(first) + start, array.columns, count, length}
                                : Block{array.row(start) + first, array.columns, length, count};
        return {block, lines_are_rows, applies_gelu, runs.bits()};
    }
};

// Rounds those of the two operands that the call has in float32. The rows become [runs, lines].
void round_operands(const Call& call) {
    const Runs runs(call);
    const Operand left = {call.array("left"), !call.flag("transposes_left"),
                          call.flag("gelu_of_left"), runs};
    const Operand right = {call.array("right"), call.flag("transposes_right"),
                           call.flag("gelu_of_right"), runs};
    const Array packed = call.array("packed");
    auto* rounded = call.array("rounded_rows").row<RoundedRow>();

    Threads threads = call.threads;
    // Waking a thread would take longer than rounding a few rows.
    if (right.tasks() == 0 && left.groups() == 1) threads.count = 1;
    parallel_for(threads, left.tasks() + right.tasks(), [&](int64_t task, int64_t) {
        if (task < left.tasks()) {
            const int64_t first = left.run(task) * left.lines() + left.group(task) * kPanelColumns;
            round_to_rows(left.part(task), rounded + first);
        } else {
            task -= left.tasks();
            round_to_panel(right.part(task),
                           *runs.panel(packed, right.group(task), right.run(task)));
        }
    });
}

// Adds a row's outlier times the int16 that it meets in each of the panel's columns.
void add_outlier(const IntegerTile& tile, int64_t row) {
    const int64_t place = tile.rows[row].outlier_place;
    const int64_t word = place / (2 * kLanes) * kLanes + place % kLanes;
    const int shift_to_top = place / kLanes % 2 == 0 ? 16 : 0;
    for (int64_t column = 0; column < kPanelColumns; column += kLanes) {
        const auto words = load<Words>(tile.panel->column(column, tile.words) + word * kLanes);
        const Ints integers = Ints(words << shift_to_top) >> 16;
        const Floats values =
            __builtin_convertvector(integers, Floats) * load(tile.panel->steps + column);
        float* sums = tile.sums + row * kPanelColumns + column;
        store(sums, load(sums) + values * tile.rows[row].outlier);
    }
}

class Multiplication {
  public:
    explicit Multiplication(const Call& call)
        : runs_(call),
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
        alignas(64) float sums[kBlockPanels][kBlockRows * kPanelColumns];
        Pass pass = first_pass(block);
        while (pass.block == block) {
            const Pass next = after(pass);
            multiply(pass, next.block < blocks() ? next : pass, sums[pass.panel % kBlockPanels]);
            pass = next;
        }
    }

  private:
    // A block's rows times one run of one of its panels.
    struct Pass {
        int64_t block;
        int64_t run;
        int64_t panel;
    };

    Pass first_pass(int64_t block) const { return {block, 0, block / row_blocks_ * kBlockPanels}; }

    Pass after(const Pass& pass) const {
        const int64_t first = first_pass(pass.block).panel;
        if (pass.panel + 1 < min(first + kBlockPanels, panels_)) {
            return {pass.block, pass.run, pass.panel + 1};
        }
        if (pass.run + 1 < runs_.count()) return {pass.block, pass.run + 1, first};
        return first_pass(pass.block + 1);
    }

    int64_t first_row(const Pass& pass) const { return pass.block % row_blocks_ * kBlockRows; }

    const RoundedRow* rows_of(const Pass& pass) const {
        return rounded_ + pass.run * result_.rows + first_row(pass);
    }

    const Panel* panel_of(const Pass& pass) const {
        return runs_.panel(packed_, first_panel_ + pass.panel, pass.run);
    }

    // Each tile fetches its share of the next pass's operands, so that no pass waits for memory.
    void multiply(const Pass& pass, const Pass& next, float* sums) const {
        const int64_t first = first_row(pass);
        const int64_t rows = min(kBlockRows, result_.rows - first);
        const int64_t column = pass.panel * kPanelColumns;
        const bool is_last_run = pass.run + 1 == runs_.count();
        const Tiles tiles = runs_.bits() == 8 ? kInstructionSet.int8 : kInstructionSet.int16;
        IntegerTile tile = {
            .rows = rows_of(pass),
            .panel = panel_of(pass),
            .words = words_in(runs_.length(pass.run), runs_.bits()),
            .sums = sums,
            .adds = pass.run > 0,
            .later_rows = reinterpret_cast<uintptr_t>(rows_of(next)),
            .later_panel = reinterpret_cast<uintptr_t>(panel_of(next)),
        };
        for (int64_t row = 0; row < rows; row += tiles.rows) {
            tile.row_count = min(tiles.rows, rows - row);
            for (int64_t i = 0; is_last_run && i < tile.row_count; i++) {
                prepare_to_finish(first + row + i, column);
            }
            tiles.multiply(tile);
            for (int64_t i = 0; i < tile.row_count; i++) {
                if (tile.rows[i].outlier != 0) add_outlier(tile, i);
            }
            for (int64_t i = 0; is_last_run && i < tile.row_count; i++) {
                finish(tile.sums + i * kPanelColumns, first + row + i, column);
            }
            tile.rows += tile.row_count;
            tile.sums += tile.row_count * kPanelColumns;
            tile.later_rows += tiles.rows * sizeof(RoundedRow);
            tile.later_panel += tile.words * IntegerTile::kPanelBytesFetched;
        }
    }

    ALWAYS_INLINE void prepare_to_finish(int64_t row, int64_t column) const {
        for (int64_t i = column; i < min(column + kPanelColumns, result_.columns); i += kLanes) {
            __builtin_prefetch(result_.row(row) + i, 1, 2);
            if (gelu_inputs_.is_given()) __builtin_prefetch(gelu_inputs_.row(row) + i, 0, 2);
        }
    }

    // Writes one row of one panel, plus the bias, or times GELU's slope for a gradient.
    ALWAYS_INLINE void finish(const float* sums, int64_t row, int64_t column) const {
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
EXPORTED int64_t tfbert_row_words(int64_t depth, int64_t bits) {
    return Runs(depth, bits).count() * static_cast<int64_t>(sizeof(RoundedRow)) / 4;
}

}  // namespace tfbert
