// What every kernel is given: named arrays, named numbers and threads.
//
// These sources use the C library alone, so the result needs no C++ runtime.
#pragma once

#include <stdint.h>
#include <string.h>

#include "threads.h"

// For the functions that Python calls.
#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace tfbert {

// A row-major array, whose leading axes count as one.
struct Array {
    void* data;
    int64_t rows;
    int64_t columns;

    bool is_given() const { return data != nullptr; }

    template <class T = float>
    T* row(int64_t index = 0) const {
        return static_cast<T*>(data) + index * columns;
    }
};

struct Setting {
    const char* name;
    int64_t name_length;
    double value;
};

struct Call {
    const Array* arrays;
    // An array's name is a setting too, whose value is its place in `arrays`.
    const Setting* settings;
    int64_t setting_count;
    Threads threads;

    // Returns an array without data if none has this name.
    Array array(const char* name) const {
        const Setting* found = find(name);
        return found ? arrays[static_cast<int64_t>(found->value)] : Array{};
    }

    double number(const char* name) const {
        const Setting* found = find(name);
        return found ? found->value : 0;
    }

    float real(const char* name) const { return static_cast<float>(number(name)); }
    int64_t integer(const char* name) const { return static_cast<int64_t>(number(name)); }
    bool flag(const char* name) const { return number(name) != 0; }

    const Setting* find(const char* name) const {
        const auto length = static_cast<int64_t>(strlen(name));
        for (const Setting* each = settings; each < settings + setting_count; each++) {
            if (each->name_length == length && memcmp(each->name, name, length) == 0) return each;
        }
        return nullptr;
    }
};

// A kernel returns null, or a message about what is wrong with its inputs.
using Kernel = const char* (*)(const Call&);

EXPORTED const char* tfbert_matmul(const Call& call);
EXPORTED const char* tfbert_pack(const Call& call);
EXPORTED const char* tfbert_attention(const Call& call);
EXPORTED const char* tfbert_attention_gradients(const Call& call);
EXPORTED const char* tfbert_norm(const Call& call);
EXPORTED const char* tfbert_norm_gradients(const Call& call);
EXPORTED const char* tfbert_adamw(const Call& call);

}  // namespace tfbert
