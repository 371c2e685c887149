// AVX-512 VNNI, in tiles of 6 by 64.
//
// The instructions are spelled out, since compilers turn their intrinsics into slower pairs.
#include "tiles.h"

namespace tfbert {
namespace {

struct Int16 : WideRegisters {
    static constexpr bool kHasOffsets = false;

    static Ints add(Ints sums, Ints left, Ints right) {
        asm volatile("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
        return sums;
    }
};

struct Int8 : WideRegisters {
    static constexpr bool kHasOffsets = true;

    static Ints add(Ints sums, Ints left, Ints right) {
        asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
        return sums;
    }
};

}  // namespace

const InstructionSet kInstructionSet = {
    .int16 = {multiply_integers<WordByWord<Int16>>, 6},
    .int8 = {multiply_integers<WordByWord<Int8>>, 6},
    .float32 = float_tiles<WideRegisters::Floats>,
};

}  // namespace tfbert
