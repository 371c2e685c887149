#include "threads.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <xmmintrin.h>

#include "vectors.h"

namespace tfbert {
namespace {

// Subnormal numbers count as zero, as in XLA, whichever thread runs a task.
class FlushedSubnormals {
  public:
    FlushedSubnormals() { _mm_setcsr(kNearestAndFlushed); }
    ~FlushedSubnormals() { _mm_setcsr(previous_); }

  private:
    static constexpr unsigned kNearestAndFlushed = 0x9FC0;
    unsigned previous_ = _mm_getcsr();
};

// On the heap, since a helper may start only after the caller has returned.
struct Job {
    TaskFunction function;
    const void* work;
    int64_t tasks;
    int64_t threads;
    int64_t owners;
    int64_t workers;
    int64_t taken;
    int64_t done;
    sem_t finished;
};

// Returns the count before the change.
int64_t add_atomically(int64_t& count, int64_t change) {
    return __atomic_fetch_add(&count, change, __ATOMIC_ACQ_REL);
}

void take_tasks(Job& job) {
    const FlushedSubnormals flushed;
    const int64_t worker = add_atomically(job.workers, 1);
    while (true) {
        // Many at first, to keep neighbours together, and one at the end, to finish together.
        const int64_t left = job.tasks - __atomic_load_n(&job.taken, __ATOMIC_RELAXED);
        const int64_t share = max<int64_t>(1, left / (8 * job.threads));
        const int64_t first = add_atomically(job.taken, share);
        if (first >= job.tasks) return;
        const int64_t count = min(share, job.tasks - first);
        for (int64_t task = first; task < first + count; task++) {
            job.function(job.work, task, worker);
        }
        const int64_t done_before = add_atomically(job.done, count);
        if (done_before + count == job.tasks) sem_post(&job.finished);
    }
}

void release(Job* job) {
    const int64_t owners_before = add_atomically(job->owners, -1);
    if (owners_before > 1) return;
    sem_destroy(&job->finished);
    free(job);
}

void help(void* argument) {
    Job* job = static_cast<Job*>(argument);
    take_tasks(*job);
    release(job);
}

bool start_helper(const Threads& threads, Job* job) {
    if (threads.schedule) return threads.schedule(threads.pool, help, job);
    const auto start = [](void* argument) -> void* {
        help(argument);
        return nullptr;
    };
    pthread_t thread;
    if (pthread_create(&thread, nullptr, start, job) != 0) return false;
    pthread_detach(thread);
    return true;
}

}  // namespace

void run_tasks(const Threads& threads, int64_t tasks, TaskFunction function, const void* work) {
    const int64_t count = min(threads.count, tasks);
    Job* job = count > 1 ? static_cast<Job*>(malloc(sizeof(Job))) : nullptr;
    if (job == nullptr) {
        const FlushedSubnormals flushed;
        for (int64_t task = 0; task < tasks; task++) function(work, task, 0);
        return;
    }
    *job = {.function = function, .work = work, .tasks = tasks, .threads = count, .owners = count};
    sem_init(&job->finished, 0, 0);
    for (int64_t helper = 1; helper < count; helper++) {
        const bool will_run = start_helper(threads, job);
        if (!will_run) add_atomically(job->owners, -1);
    }
    // The caller works too, and sleeps only on tasks that have begun. A busy pool cannot block it.
    take_tasks(*job);
    while (sem_wait(&job->finished) != 0) {
        // A signal interrupted the wait.
    }
    release(job);
}

}  // namespace tfbert
