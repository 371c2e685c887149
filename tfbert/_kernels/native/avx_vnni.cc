// AVX-VNNI, in tiles of 6 by 16.
//
// The instructions are spelled out, since compilers turn their intrinsics into slower pairs.
#include "tiles.h"

namespace tfbert {
namespace {

struct Int16 : NarrowRegisters {
    static constexpr bool kHasOffsets = false;

    static Ints add(Ints sums, Ints left, Ints right) {
        asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(left), "x"(right));
        return sums;
    }
};

struct Int8 : NarrowRegisters {
    static constexpr bool kHasOffsets = true;

    static Ints add(Ints sums, Ints left, Ints right) {
        asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "x"(right));
        return sums;
    }
};

}  // namespace

const InstructionSet kInstructionSet = {
    .int16 = {multiply_integers<WordByWord<Int16>>, 6},
    .int8 = {multiply_integers<WordByWord<Int8>>, 6},
    .float32 = float_tiles<NarrowRegisters::Floats>,
};

}  // namespace tfbert
