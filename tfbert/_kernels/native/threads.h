// Shares a kernel's tasks among borrowed threads.
#pragma once

#include <stdint.h>

namespace tfbert {

struct Threads {
    int64_t count;
    // Asks another thread to run `function(argument)`, and returns whether one will.
    // Outside XLA it is null, and each helper gets a new thread.
    bool (*schedule)(void* pool, void (*function)(void*), void* argument);
    void* pool;
};

using TaskFunction = void (*)(const void* work, int64_t task, int64_t worker);

void run_tasks(const Threads& threads, int64_t tasks, TaskFunction function, const void* work);

// Calls `work(task, worker)` for each task. No two threads have the same `worker`, which is below
// `threads.count`. A task's result must not depend on its worker.
template <class Work>
void parallel_for(const Threads& threads, int64_t tasks, const Work& work) {
    const TaskFunction function = [](const void* context, int64_t task, int64_t worker) {
        (*static_cast<const Work*>(context))(task, worker);
    };
    run_tasks(threads, tasks, function, &work);
}

}  // namespace tfbert
