// Layer and RMS normalization of `inputs`, or of `inputs + dropout(change)`.
#include "call.h"
#include "dropout.h"

namespace tfbert {
namespace {

constexpr int64_t kRowsInTask = 32;

class Norm {
  public:
    explicit Norm(const Call& call)
        : inputs_(call.array("inputs")),
          change_(call.array("change")),
          seeds_(call.array("seeds")),
          site_(call.array("site").row<uint32_t>()),
          dropout_(call),
          epsilon_(call.real("epsilon")),
          subtracts_mean_(call.flag("subtracts_mean")) {}

    int64_t width() const { return inputs_.columns; }
    int64_t tasks() const { return divide_up(inputs_.rows, kRowsInTask); }
    int64_t end_of(int64_t task) const { return min(inputs_.rows, (task + 1) * kRowsInTask); }

    Floats mean(Floats sums) const { return sum_of_lanes(sums) / static_cast<float>(width()); }
    Floats centre(Floats sums) const { return subtracts_mean_ ? mean(sums) : Floats{}; }

    uint32_t row_key(int64_t row) const {
        if (!seeds_.is_given()) return 0;
        return Dropout::row_key(seeds_.row<uint32_t>()[row], site_[width()]);
    }

    Floats dropped(Floats values, uint32_t key, int64_t column, int64_t count) const {
        if (!seeds_.is_given()) return values;
        return dropout_.apply(values, dropout_.is_kept(key, load<Words>(site_ + column, count)));
    }

    // Writes a row less its centre, and returns the factor that normalizes it.
    ALWAYS_INLINE Floats centre_row(int64_t row, float* centred) const {
        const uint32_t key = row_key(row);
        Floats sums = {};
        for_each_vector(width(), [&](int64_t i, int64_t count) ALWAYS_INLINE {
            Floats values = load(inputs_.row(row) + i, count);
            if (change_.is_given()) {
                values += dropped(load(change_.row(row) + i, count), key, i, count);
            }
            sums += values;
            store(centred + i, values, count);
        });
        const Floats middle = centre(sums);
        Floats squares = {};
        for_each_vector(width(), [&](int64_t i, int64_t count) ALWAYS_INLINE {
            const Floats values = first_lanes(load(centred + i, count) - middle, count);
            squares += values * values;
            store(centred + i, values, count);
        });
        return 1 / sqrt(mean(squares) + epsilon_);
    }

  private:
    Array inputs_;
    Array change_;
    Array seeds_;
    const uint32_t* site_;
    Dropout dropout_;
    float epsilon_;
    bool subtracts_mean_;
};

}  // namespace

const char* tfbert_norm(const Call& call) {
    const Norm shared(call);
    const float* gamma = call.array("gamma").row();
    const float* beta = call.array("beta").row();
    const Array result = call.array("result");
    parallel_for(call.threads, shared.tasks(), [&](int64_t task, int64_t) {
        // A copy of its own lets the compiler keep the fields in registers.
        const Norm norm = shared;
        for (int64_t row = task * kRowsInTask; row < norm.end_of(task); row++) {
            float* target = result.row(row);
            const Floats scale = norm.centre_row(row, target);
            for_each_vector(norm.width(), [=](int64_t i, int64_t count) ALWAYS_INLINE {
                const Floats values = load(target + i, count) * scale * load(gamma + i, count);
                store(target + i, beta ? values + load(beta + i, count) : values, count);
            });
        }
    });
    return nullptr;
}

// Each task sums its rows' gradients of gamma and beta into a row of `partial_sums`. Those are
// added in order afterwards, so the threads do not matter.
const char* tfbert_norm_gradients(const Call& call) {
    const Norm shared(call);
    const int64_t width = shared.width();
    const float* gamma = call.array("gamma").row();
    const Array upstream = call.array("upstream");
    const Array of_inputs = call.array("of_inputs");
    const Array of_change = call.array("of_change");
    const Array partial_sums = call.array("partial_sums");
    parallel_for(call.threads, shared.tasks(), [&](int64_t task, int64_t) {
        const Norm norm = shared;
        float* of_gamma = partial_sums.row(task);
        float* of_beta = of_gamma + width;
        memset(of_gamma, 0, 2 * width * sizeof(float));
        for (int64_t row = task * kRowsInTask; row < norm.end_of(task); row++) {
            const float* given = upstream.row(row);
            float* target = of_inputs.row(row);
            const Floats scale = norm.centre_row(row, target);
            Floats sums = {};
            Floats overlaps = {};
            for_each_vector(width, [&](int64_t i, int64_t count) ALWAYS_INLINE {
                const Floats gradient = load(given + i, count);
                const Floats by_normalized = gradient * load(target + i, count) * scale;
                store(of_gamma + i, load(of_gamma + i, count) + by_normalized, count);
                store(of_beta + i, load(of_beta + i, count) + gradient, count);
                sums += gradient * load(gamma + i, count);
                overlaps += by_normalized * load(gamma + i, count);
            });
            const Floats middle = norm.centre(sums);
            const Floats along = norm.mean(overlaps) * scale;
            const uint32_t key = norm.row_key(row);
            float* changed = of_change.is_given() ? of_change.row(row) : nullptr;
            for_each_vector(width, [&](int64_t i, int64_t count) ALWAYS_INLINE {
                const Floats centred = load(given + i, count) * load(gamma + i, count) - middle;
                const Floats gradient = scale * (centred - load(target + i, count) * along);
                store(target + i, gradient, count);
                if (changed) store(changed + i, norm.dropped(gradient, key, i, count), count);
            });
        }
    });
    float* of_gamma = call.array("of_gamma").row();
    float* of_beta = call.array("of_beta").row();
    parallel_for(call.threads, 1, [&](int64_t, int64_t) {
        for_each_vector(width, [&](int64_t i, int64_t count) ALWAYS_INLINE {
            Floats gammas = {};
            Floats betas = {};
            for (int64_t task = 0; task < shared.tasks(); task++) {
                gammas += load(partial_sums.row(task) + i, count);
                betas += load(partial_sums.row(task) + width + i, count);
            }
            store(of_gamma + i, gammas, count);
            store(of_beta + i, betas, count);
        });
    });
    return nullptr;
}

// The rows that `partial_sums` needs.
EXPORTED int64_t tfbert_norm_tasks(int64_t rows) { return divide_up(rows, kRowsInTask); }

}  // namespace tfbert
