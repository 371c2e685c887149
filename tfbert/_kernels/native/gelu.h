// GELU and its slope, to within 2e-5, which is finer than int16's rounding of a run.
#pragma once

#include "vectors.h"

namespace tfbert {

// From here on, the normal distribution's tail is nothing in float32.
constexpr float kEndOfTail = 6;

// For powers from -126 to 0, with a relative error of 3e-6.
inline Floats rough_power_of_two(Floats powers) {
    const Floats rounded = powers + kRounder;
    const Floats rest = powers - (rounded - kRounder);
    Floats series = rest * 0.009570119F + 0.055917916F;
    series = series * rest + 0.240247449F;
    series = series * rest + 0.693121808F;
    series = series * rest + 0.999999261F;
    return from_bits(bits_of(series) + (bits_of(rounded) << 23));
}

// The share of a normal distribution beyond `size`. The polynomial is a fit of its logarithm.
inline Floats tail_beyond(Floats size) {
    Floats series = size * -5.02870828e-4F + 7.30067982e-3F;
    series = series * size - 5.23880650e-2F;
    series = series * size - 0.459368184F;
    series = series * size - 1.15107016F;
    return rough_power_of_two(series * size - 1);
}

// `min` and `max` return their second argument if it is NaN.
inline Floats gelu(Floats values) {
    const Floats size = min(splat(kEndOfTail), abs(values));
    return max(Floats{}, values) - size * tail_beyond(size);
}

inline Floats gelu_slope(Floats values) {
    const Floats size = min(splat(kEndOfTail), abs(values));
    const Floats density = 0.39894228F * rough_power_of_two(size * size * -0.72134752F);
    const Floats below_zero = tail_beyond(size) - size * density;
    return values < 0 ? below_zero : 1 - below_zero;
}

}  // namespace tfbert
