// The parallel loops of a pipeline that is linked into the skel. Halide's own pool takes a lock for every task, so it
// is left only the tasks of async(), which wait for each other. Generated code locks HVX itself, in each task.
#include "HalideRuntime.h"
#include "skel.h"

void halide_set_default_thread_priority(int priority);

// A loop's last tasks are taken one by one, so that the threads end together. Earlier ones are taken in batches.
enum { MOST_WORKERS = 255, SINGLE_TASKS = 64 };

typedef struct {
    uint32_t taken, size;
    int min, status;
    halide_task_t task;
    void *context;
    uint8_t *closure;
} loop;

static struct {
    qurt_mutex mutex;
    qurt_cond opened, left;
    loop *open;  // the loop that a worker may join
    int joined, in_use, worker_count, batch_shift;
    bool awaited, ending;
    struct halide_thread *workers[MOST_WORKERS];
} __attribute__((aligned(8))) pool;

static void fail(loop *work, int status) {
    __atomic_store_n(&work->status, status, __ATOMIC_RELAXED);
    __atomic_store_n(&work->taken, work->size, __ATOMIC_RELAXED);
}

static void take_tasks(loop *work) {
    const uint32_t size = work->size, min = work->min;
    const halide_task_t task = work->task;
    void *context = work->context, *closure = work->closure;
    uint32_t first;
    int status;
    while ((first = __atomic_load_n(&work->taken, __ATOMIC_RELAXED)) + SINGLE_TASKS < size) {
        uint32_t end = first + ((size - first) >> pool.batch_shift) + 1;
        if (!__atomic_compare_exchange_n(&work->taken, &first, end, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) continue;
#pragma clang loop unroll_count(2)
        for (uint32_t index = min + first; index != min + end; index++) {
            if ((status = task(context, index, closure))) return fail(work, status);
        }
    }
    while ((first = __atomic_fetch_add(&work->taken, 1, __ATOMIC_RELAXED)) < size) {
        if ((status = task(context, min + first, closure))) return fail(work, status);
    }
}

static void help_with_loops(void *unused) {
    qurt_mutex_lock(&pool.mutex);
    while (!pool.ending) {
        loop *work = pool.open;
        if (!work) {
            qurt_cond_wait(&pool.opened, &pool.mutex);
            continue;
        }
        pool.joined++;
        qurt_mutex_unlock(&pool.mutex);
        take_tasks(work);
        qurt_mutex_lock(&pool.mutex);
        pool.open = NULL;  // it has no task left
        if (!--pool.joined && pool.awaited) qurt_cond_signal(&pool.left);
    }
    qurt_mutex_unlock(&pool.mutex);
}

__attribute__((noinline)) static void start_workers(void) {
    qurt_mutex_init(&pool.mutex);
    qurt_cond_init(&pool.opened);
    qurt_cond_init(&pool.left);
    pool.ending = false;
    pool.worker_count = skel_threads.count <= MOST_WORKERS ? skel_threads.count - 1 : MOST_WORKERS;
    // A batch is at most half of one thread's share of what is left.
    pool.batch_shift = 33 - __builtin_clz(pool.worker_count);
    for (int i = 0; i < pool.worker_count; i++) pool.workers[i] = halide_spawn_thread(help_with_loops, NULL);
}

static int parallel_for(void *context, halide_task_t task, int min, int size, uint8_t *closure) {
    // One loop has the workers at a time, so a loop inside it runs in its task.
    if (size < 2 || __atomic_exchange_n(&pool.in_use, true, __ATOMIC_ACQUIRE)) {
        return serial_for(context, task, min, size, closure);
    }
    if (!pool.worker_count) start_workers();
    loop work = {0, size, min, 0, task, context, closure};
    qurt_mutex_lock(&pool.mutex);
    pool.open = &work;
    // QuRT asks that the mutex be held for a signal.
    for (int n = size <= pool.worker_count ? size - 1 : pool.worker_count; n; n--) qurt_cond_signal(&pool.opened);
    qurt_mutex_unlock(&pool.mutex);
    take_tasks(&work);
    // A worker that has not woken by now is not waited for.
    qurt_mutex_lock(&pool.mutex);
    pool.open = NULL;
    while ((pool.awaited = pool.joined)) qurt_cond_wait(&pool.left, &pool.mutex);
    qurt_mutex_unlock(&pool.mutex);
    __atomic_store_n(&pool.in_use, false, __ATOMIC_RELEASE);
    return work.status;
}

void pool_stop(void) {
    halide_shutdown_thread_pool();
    if (!pool.worker_count) return;
    qurt_mutex_lock(&pool.mutex);
    pool.ending = true;
    for (int i = 0; i < pool.worker_count; i++) qurt_cond_signal(&pool.opened);
    qurt_mutex_unlock(&pool.mutex);
    while (pool.worker_count) halide_join_thread(pool.workers[--pool.worker_count]);
    qurt_cond_destroy(&pool.left);
    qurt_cond_destroy(&pool.opened);
    qurt_mutex_destroy(&pool.mutex);
}

void skel_threads_changed(void) {
    pool_stop();
    halide_set_default_thread_priority(skel_threads.priority);
    halide_set_num_threads(skel_threads.count);
    halide_set_custom_do_par_for(skel_threads.count == 1 ? serial_for : parallel_for);
}
