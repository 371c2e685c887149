// Vectors of eight numbers, which the compiler turns into instructions.
//
// Everything here is static, since each instruction set's file compiles a copy of its own.
#pragma once

#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE __attribute__((always_inline))

namespace tfbert {

constexpr int64_t kLanes = 8;
using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));  // a comparison gives these
constexpr Ints kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7};

template <class T>
static inline T min(T a, T b) {
    return a < b ? a : b;
}

template <class T>
static inline T max(T a, T b) {
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
static inline int64_t round_up(int64_t count, int64_t size) {
    return divide_up(count, size) * size;
}

static inline Floats splat(float value) { return value - Floats{}; }
static inline Words bits_of(Floats values) { return __builtin_bit_cast(Words, values); }
static inline Floats from_bits(Words bits) { return __builtin_bit_cast(Floats, bits); }
static inline Floats abs(Floats values) { return from_bits(bits_of(values) & 0x7FFFFFFFU); }

static inline Floats sqrt(Floats values) {
    for (int lane = 0; lane < kLanes; lane++) values[lane] = __builtin_sqrtf(values[lane]);
    return values;
}

template <class Vector = Floats>
static inline Vector load(const void* source) {
    Vector values;
    memcpy(&values, source, sizeof values);
    return values;
}

template <class Vector>
static inline void store(void* target, Vector values) {
    memcpy(target, &values, sizeof values);
}

// The lanes from `count` on are zero.
template <class Vector = Floats>
static inline Vector load(const void* source, int64_t count) {
    if (count == kLanes) return load<Vector>(source);
    Vector values = {};
    memcpy(&values, source, count * sizeof(float));
    return values;
}

static inline void store(float* target, Floats values, int64_t count) {
    if (count == kLanes) return store(target, values);
    const Floats copy = values;
    memcpy(target, &copy, count * sizeof(float));
}

static inline Floats first_lanes(Floats values, int64_t count) {
    return kLaneNumbers < static_cast<int32_t>(count) ? values : Floats{};
}

// Calls `visit(start, count)` for each vector of `length` values. Only the last may be short.
template <class Visit>
ALWAYS_INLINE static inline void for_each_vector(int64_t length, const Visit& visit) {
    int64_t start = 0;
    for (; start + kLanes <= length; start += kLanes) visit(start, kLanes);
    if (start < length) visit(start, length - start);
}

// Returns a vector with the same result in every lane.
template <class Combine>
static inline Floats across_lanes(Floats v, const Combine& combine) {
    v = combine(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));
    v = combine(v, __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5));
    return combine(v, __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6));
}

static inline Floats sum_of_lanes(Floats values) {
    return across_lanes(values, [](Floats a, Floats b) { return a + b; });
}

static inline Floats max_of_lanes(Floats values) { return across_lanes(values, max<Floats>); }

// Adding this rounds a float to a whole number, and leaves that number in the sum's low bits.
constexpr float kRounder = 0x1.8p23F;

// Within two units in the last place, for values up to 0. Gives 0 where the result is subnormal.
static inline Floats exp(Floats values) {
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
