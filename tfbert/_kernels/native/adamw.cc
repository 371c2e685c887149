// Clipping and AdamW for one tensor, in one pass over its memory.
#include "call.h"
#include "vectors.h"

namespace tfbert {
namespace {

constexpr int64_t kValuesInTask = 1 << 15;

// In the order of `AdamFactors` in calls.py.
struct Factors {
    float is_finite;
    float gradient_scale;
    float mean_blend;
    float square_blend;
    float step_size;
    float correction;
    float epsilon;
    float decay;
};

}  // namespace

const char* tfbert_adamw(const Call& call) {
    const Array gradients = call.array("gradient");
    const int64_t size = gradients.rows * gradients.columns;
    parallel_for(call.threads, divide_up(size, kValuesInTask), [&](int64_t task, int64_t) {
        const Factors factors = *call.array("factors").row<Factors>();
        const int64_t start = task * kValuesInTask;
        const auto part = [&](const char* name) { return call.array(name).row() + start; };
        const float* gradient = part("gradient");
        const float* weight = part("weight");
        const float* mean = part("mean");
        const float* square = part("square");
        float* new_weight = part("new_weight");
        float* new_mean = part("new_mean");
        float* new_square = part("new_square");
        const int64_t length = min(kValuesInTask, size - start);
        for_each_vector(length, [&](int64_t i, int64_t count) ALWAYS_INLINE {
            Floats clipped = {};
            if (factors.is_finite != 0)
                clipped = load(gradient + i, count) * factors.gradient_scale;
            Floats first = load(mean + i, count);
            Floats second = load(square + i, count);
            first += factors.mean_blend * (clipped - first);
            second += factors.square_blend * (clipped * clipped - second);
            const Floats divisor = sqrt(second) * factors.correction + factors.epsilon;
            const Floats change = factors.step_size * first / divisor;
            store(new_weight + i, load(weight + i, count) * factors.decay - change, count);
            store(new_mean + i, first, count);
            store(new_square + i, second, count);
        });
    });
    return nullptr;
}

}  // namespace tfbert
