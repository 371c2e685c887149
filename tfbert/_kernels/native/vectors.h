// Vectors of sixteen numbers, which the compiler turns into one register or two.
#pragma once

#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

namespace tfbert {

constexpr int64_t kLanes = 16;
using Floats = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));  // a comparison gives these
constexpr Ints kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

template <class T>
inline T min(T a, T b) {
    return a < b ? a : b;
}

template <class T>
inline T max(T a, T b) {
    return a > b ? a : b;
}

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
inline int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }

inline Floats splat(float value) { return value - Floats{}; }
inline Words bits_of(Floats values) { return __builtin_bit_cast(Words, values); }
inline Floats from_bits(Words bits) { return __builtin_bit_cast(Floats, bits); }
inline Floats abs(Floats values) { return from_bits(bits_of(values) & 0x7FFFFFFFU); }

inline Floats sqrt(Floats values) {
    for (int lane = 0; lane < kLanes; lane++) values[lane] = __builtin_sqrtf(values[lane]);
    return values;
}

template <class Vector = Floats>
inline Vector load(const void* source) {
    Vector values;
    memcpy(&values, source, sizeof values);
    return values;
}

template <class Vector>
inline void store(void* target, Vector values) {
    memcpy(target, &values, sizeof values);
}

// The lanes from `count` on are zero.
template <class Vector = Floats>
inline Vector load(const void* source, int64_t count) {
    if (count * sizeof(float) == sizeof(Vector)) return load<Vector>(source);
    Vector values = {};
    memcpy(&values, source, count * sizeof(float));
    return values;
}

inline void store(float* target, Floats values, int64_t count) {
    if (count == kLanes) return store(target, values);
    const Floats copy = values;
    memcpy(target, &copy, count * sizeof(float));
}

inline Floats first_lanes(Floats values, int64_t count) {
    return kLaneNumbers < static_cast<int32_t>(count) ? values : Floats{};
}

// Calls `visit(start, count)` for each vector of `length` values. Only the last may be short.
template <int64_t kWidth = kLanes, class Visit>
ALWAYS_INLINE inline void for_each_vector(int64_t length, const Visit& visit) {
    int64_t start = 0;
    for (; start + kWidth <= length; start += kWidth) visit(start, kWidth);
    if (start < length) visit(start, length - start);
}

// Returns a vector with the same result in every lane.
template <class Combine>
inline Floats across_lanes(Floats v, const Combine& combine) {
    v = combine(
        v, __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7));
    v = combine(
        v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 10, 11));
    v = combine(
        v, __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13));
    return combine(
        v, __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14));
}

inline Floats sum_of_lanes(Floats values) {
    return across_lanes(values, [](Floats a, Floats b) { return a + b; });
}

inline Floats max_of_lanes(Floats values) { return across_lanes(values, max<Floats>); }

// Adding this rounds a float to a whole number, and leaves that number in the sum's low bits.
constexpr float kRounder = 0x1.8p23F;

// Within two units in the last place, for values up to 0. Gives 0 where the result is subnormal.
inline Floats exp(Floats values) {
    const Floats rounded = values * 1.44269504F + kRounder;
    const Floats twos = rounded - kRounder;
    // The logarithm of 2 is in two parts, so that the first multiplication is exact.
    const Floats rest = values - twos * 0.693359375F + twos * 2.12194440e-4F;
    Floats series = rest * (1.0F / 5040) + 1.0F / 720;
    series = series * rest + 1.0F / 120;
    series = series * rest + 1.0F / 24;
    series = series * rest + 1.0F / 6;
    series = series * rest + 0.5F;
    series = series * rest + 1;
    series = series * rest + 1;
    const Floats power_of_two = from_bits((bits_of(rounded) + 127) << 23);
    return values < -87.0F ? Floats{} : series * power_of_two;
}

}  // namespace tfbert
