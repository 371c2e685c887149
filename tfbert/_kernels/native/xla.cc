// Lets a compiled XLA program call the kernels, on XLA's own threads.
#include "call.h"
#include "xla_abi.h"

namespace tfbert {
namespace {

constexpr int64_t kMostSettings = 32;  // arrays count too

template <class Arguments>
constexpr xla::Header kHeader = {.size = sizeof(Arguments)};

bool succeeded(const xla::Api& api, xla::Error* error) {
    if (error == nullptr) return true;
    xla::OldError old = {kHeader<xla::OldError>, error};
    api.destroy_error(&old);
    return false;
}

xla::Error* error_from(const xla::Api& api, const char* message) {
    xla::NewError error = {kHeader<xla::NewError>, message, xla::kInvalidArgument};
    return api.create_error(&error);
}

bool schedule(void* pool, void (*function)(void*), void* argument) {
    const auto& frame = *static_cast<xla::CallFrame*>(pool);
    xla::NewTask task = {kHeader<xla::NewTask>, frame.context, function, argument};
    return succeeded(*frame.api, frame.api->schedule(&task));
}

Threads threads_of(xla::CallFrame& frame) {
    int64_t count = 0;
    xla::ThreadQuery query = {kHeader<xla::ThreadQuery>, frame.context, &count};
    const bool has_pool = succeeded(*frame.api, frame.api->count_threads(&query));
    return {.count = has_pool ? count : 1, .schedule = schedule, .pool = &frame};
}

Array array_of(const xla::Buffer& buffer) {
    Array array = {.data = buffer.data, .rows = 1, .columns = 1};
    for (int64_t axis = 0; axis < buffer.rank; axis++) {
        array.rows *= array.columns;
        array.columns = buffer.shape[axis];
    }
    return array;
}

// Every attribute is a float64, as tensorflow_calls.py writes them.
xla::Error* execute(Kernel kernel, xla::CallFrame& frame) {
    const xla::Attributes& attributes = frame.attributes;
    if (attributes.count > kMostSettings) return error_from(*frame.api, "too many settings");
    Setting settings[kMostSettings];
    for (int64_t i = 0; i < attributes.count; i++) {
        settings[i] = {
            .name = attributes.names[i]->data,
            .name_length = static_cast<int64_t>(attributes.names[i]->length),
            .value = *static_cast<const double*>(attributes.items[i]->value),
        };
    }
    Array arrays[kMostSettings];
    for (int64_t i = 0; i < frame.inputs.count; i++) arrays[i] = array_of(*frame.inputs.items[i]);
    for (int64_t i = 0; i < frame.outputs.count; i++) {
        arrays[frame.inputs.count + i] = array_of(*frame.outputs.items[i]);
    }
    const char* problem = kernel({arrays, settings, attributes.count, threads_of(frame)});
    return problem ? error_from(*frame.api, problem) : nullptr;
}

// XLA first calls a handler to ask which version of the interface it expects.
template <Kernel kKernel>
xla::Error* handler(xla::CallFrame* frame) {
    xla::Extension* extension = frame->header.extensions;
    if (extension == nullptr || extension->type != xla::kMetadataExtension) {
        return execute(kKernel, *frame);
    }
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(extension)->metadata;
    metadata.version = {kHeader<xla::Version>, xla::kMajorVersion, xla::kMinorVersion};
    metadata.traits = 0;
    metadata.state_type = 0;
    return nullptr;
}

template <Kernel kKernel>
bool register_as(const xla::Api& api, const char* name) {
    xla::Registration registration = {
        .header = kHeader<xla::Registration>,
        .name = {name, strlen(name)},
        .platform = {"Host", strlen("Host")},
        .execute = handler<kKernel>,
    };
    return succeeded(api, api.register_handler(&registration));
}

}  // namespace

EXPORTED bool tfbert_register(const xla::Api* api) {
    return register_as<tfbert_matmul>(*api, "tfbert_matmul") &&
           register_as<tfbert_attention>(*api, "tfbert_attention") &&
           register_as<tfbert_attention_gradients>(*api, "tfbert_attention_gradients") &&
           register_as<tfbert_norm>(*api, "tfbert_norm") &&
           register_as<tfbert_norm_gradients>(*api, "tfbert_norm_gradients") &&
           register_as<tfbert_adamw>(*api, "tfbert_adamw");
}

}  // namespace tfbert
