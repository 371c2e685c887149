// The parts of XLA's foreign function interface that the kernels use.
//
// Declaring them here lets the library be built without TensorFlow installed. A test compares
// them with TensorFlow's header. Each struct begins with its size and a list of extensions.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace tfbert::xla {

constexpr int kMajorVersion = 0;
constexpr int kMinorVersion = 4;
constexpr int kMetadataExtension = 1;
constexpr int kInvalidArgument = 3;

struct Error;

struct Extension {
    size_t size;
    int type;
    Extension* next;
};

struct Header {
    size_t size;
    Extension* extensions;
};

struct Text {
    const char* data;
    size_t length;
};

struct Version {
    Header header;
    int major;
    int minor;
};

struct Metadata {
    size_t size;
    Version version;
    uint32_t traits;
    int64_t state_type;
};

struct MetadataExtension {
    Extension extension;
    Metadata* metadata;
};

struct Buffer {
    Header header;
    int dtype;
    void* data;
    int64_t rank;
    int64_t* shape;
};

struct Buffers {
    Header header;
    int64_t count;
    int* types;
    Buffer** items;
};

struct Scalar {
    int dtype;
    void* value;
};

struct Attributes {
    Header header;
    int64_t count;
    int* types;
    Text** names;
    Scalar** items;
};

struct Api;

struct CallFrame {
    Header header;
    const Api* api;
    void* context;
    int stage;
    Buffers inputs;
    Buffers outputs;
    Attributes attributes;
    void* future;
};

using Handler = Error* (*)(CallFrame*);

struct Registration {
    Header header;
    Text name;
    Text platform;
    Handler instantiate;
    Handler prepare;
    Handler initialize;
    Handler execute;
    Handler record;
    uint32_t traits;
};

struct NewError {
    Header header;
    const char* message;
    int code;
};

struct OldError {
    Header header;
    Error* error;
};

struct NewTask {
    Header header;
    void* context;
    void (*function)(void*);
    void* argument;
};

struct ThreadQuery {
    Header header;
    void* context;
    int64_t* count;
};

struct Api {
    Header header;
    Version version;
    void* internal;
    Error* (*create_error)(NewError*);
    void* describe_error;
    void (*destroy_error)(OldError*);
    Error* (*register_handler)(Registration*);
    void* unused[7];
    Error* (*schedule)(NewTask*);
    Error* (*count_threads)(ThreadQuery*);
};

}  // namespace tfbert::xla
