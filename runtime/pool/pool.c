/* The thread pool behind ModelHooks.parallel_for.
 *
 * Each worker gets a contiguous share of the tasks, cut into slices. It claims half of the remaining slices
 * at a time from the front; a worker with none left claims from the back of another's share. The caller
 * counts finished tasks, not workers, so a worker that has claimed nothing holds nobody up. */
#include "system.h"
#include "pool/pool.h"
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

enum {
    CACHE_LINE = 128, /* x86 fetches its 64-byte lines in pairs */
    SLICES = 16,      /* an owner claims 8, 4, 2, 1 and 1 */
    SLICE_BITS = 8,
    PAUSES_PER_LOOK = 32, /* at the clock */
    YIELD_EVERY_NS = 50000,
    SLEEP_AFTER_NS = 400000,
};

typedef struct {
    /* The unclaimed slices, as front << SLICE_BITS | back; 0 when there are none. The four fields after it
     * are read only by a holder of a claim, which keeps the job from ending. So a thread that was
     * descheduled just before claiming simply joins whichever job is then current. */
    _Alignas(CACHE_LINE) atomic_uint unclaimed;
    TaskRange task;
    void *context;
    size_t first, count;
    atomic_int caller_cpu;

    _Alignas(CACHE_LINE) atomic_bool asleep; /* whoever clears it rings the alarm */
    Thread *thread;
    Pool *pool;
    size_t number;
} Worker;

struct Pool {
    size_t threads, started;
    bool crowded; /* more threads than CPUs */
    long process; /* that has the workers. After a fork, the child's caller claims all of their shares. */
    atomic_bool stopping;
    _Alignas(CACHE_LINE) atomic_size_t delegated_done; /* tasks that workers 1 and up have ever finished */
    _Alignas(CACHE_LINE) atomic_size_t sleepers;
    size_t delegated;   /* the caller's own count of the same */
    atomic_bool in_use; /* by a caller */
    Worker workers[];
};

size_t count_cpus(void) { return usable_cpus(); }

/* Linux may start or wake a thread on the caller's CPU although another is idle. It would queue there for
 * milliseconds, unable even to move itself. So a worker is barred from that CPU until it runs. */
static void keep_off_cpu(Worker *worker, int cpu) {
    if (!worker->pool->crowded) bar_from_cpu(worker->thread, cpu);
}

static void pause_cpu(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* "yield" does not wait on most cores */
#endif
}

/* Where a part starts when count items are dealt out as evenly as possible. */
static size_t part_start(size_t count, size_t parts, size_t part) {
    size_t longer_parts = count % parts;
    return part * (count / parts) + (part < longer_parts ? part : longer_parts);
}

/* Claims and runs one chunk of the owner's share. Returns its number of tasks: 0 if none was left. */
static size_t run_chunk(Worker *owner, const Worker *self) {
    unsigned unclaimed = atomic_load_explicit(&owner->unclaimed, memory_order_relaxed);
    unsigned begin, end, rest;
    do {
        if (!unclaimed) return 0;
        unsigned front = unclaimed >> SLICE_BITS, back = unclaimed & ((1U << SLICE_BITS) - 1);
        unsigned taken = (back - front + 1) / 2;
        begin = owner == self ? front : back - taken;
        end = begin + taken;
        rest = owner == self ? end << SLICE_BITS | back : front << SLICE_BITS | begin;
        if (taken == back - front) rest = 0;
    } while (!atomic_compare_exchange_weak(&owner->unclaimed, &unclaimed, rest));
    size_t first = owner->first + part_start(owner->count, SLICES, begin);
    size_t last = owner->first + part_start(owner->count, SLICES, end);
    owner->task(owner->context, first, last, self->number);
    return last - first;
}

static size_t drain_share(Worker *owner, const Worker *self) {
    size_t done = 0;
    for (size_t chunk; (chunk = run_chunk(owner, self)) != 0;) done += chunk;
    return done;
}

static bool has_share(Worker *worker) {
    return atomic_load_explicit(&worker->unclaimed, memory_order_relaxed) != 0;
}

/* Thieves start at different victims, to keep out of each other's way. */
static Worker *neighbour(const Worker *self, size_t distance) {
    size_t number = self->number + distance, threads = self->pool->threads;
    return &self->pool->workers[number < threads ? number : number - threads];
}

static void help_with_job(Worker *self) {
    Pool *pool = self->pool;
    /* A new share of its own means that the next job has begun: that comes before more stealing. */
    for (size_t distance = 0; distance < pool->threads && (distance == 0 || !has_share(self)); distance++) {
        size_t done = drain_share(neighbour(self, distance), self);
        if (done) atomic_fetch_add(&pool->delegated_done, done);
    }
}

static void wake(Worker *worker) {
    if (atomic_exchange(&worker->asleep, false)) ring_alarm(worker->thread);
}

static int caller_cpu(Worker *self) { return atomic_load_explicit(&self->caller_cpu, memory_order_relaxed); }

static void sleep_until_needed(Worker *self) {
    Pool *pool = self->pool;
    keep_off_cpu(self, caller_cpu(self));
    atomic_store(&self->asleep, true);
    atomic_fetch_add(&pool->sleepers, 1);
    if (has_share(self) || atomic_load(&pool->stopping)) wake(self);
    wait_for_alarm(self->thread);
    atomic_fetch_sub(&pool->sleepers, 1);
}

static void leave_callers_cpu(Worker *self) {
    int cpu = caller_cpu(self);
    if (current_cpu() != cpu) return;
    keep_off_cpu(self, cpu); /* moves this thread at once */
    lift_bar(self->thread);
}

static void wait_for_share(Worker *self) {
    int64_t start = now_ns(), last_yield = start;
    for (unsigned pauses = 1; !has_share(self); pauses++) {
        pause_cpu();
        if (pauses % PAUSES_PER_LOOK != 0) continue;
        if (atomic_load(&self->pool->stopping)) return;
        int64_t now = now_ns();
        if (now - start > SLEEP_AFTER_NS) {
            sleep_until_needed(self);
            return;
        }
        leave_callers_cpu(self);
        if (self->pool->crowded || now - last_yield > YIELD_EVERY_NS) {
            yield_cpu();
            last_yield = now;
        }
    }
}

static void work(void *worker) {
    Worker *self = worker;
    while (!atomic_load(&self->pool->stopping)) {
        help_with_job(self);
        wait_for_share(self);
    }
}

static void wait_for_workers(Pool *pool) {
    int64_t last_yield = 0;
    for (unsigned pauses = 1; atomic_load(&pool->delegated_done) != pool->delegated; pauses++) {
        pause_cpu();
        if (pauses % PAUSES_PER_LOOK != 0) continue;
        int64_t now = now_ns();
        if (!last_yield) last_yield = now;
        if (pool->crowded || now - last_yield > YIELD_EVERY_NS) {
            yield_cpu();
            last_yield = now;
        }
    }
}

void share_tasks(void *opaque_pool, TaskRange task, void *context, size_t count) {
    Pool *pool = opaque_pool;
    if (count <= 1 || atomic_exchange_explicit(&pool->in_use, true, memory_order_acquire)) {
        if (count) task(context, 0, count, 0);
        return;
    }
    size_t sharers = count < pool->threads ? count : pool->threads;
    int cpu = current_cpu();
    for (size_t number = 0; number < sharers; number++) {
        Worker *worker = &pool->workers[number];
        size_t first = part_start(count, sharers, number);
        size_t length = part_start(count, sharers, number + 1) - first;
        worker->task = task;
        worker->context = context;
        worker->first = first;
        worker->count = length;
        atomic_store_explicit(&worker->caller_cpu, cpu, memory_order_relaxed);
        atomic_store_explicit(&worker->unclaimed, length < SLICES ? (unsigned)length : SLICES,
                              memory_order_release);
    }
    /* Adding 0, unlike a load, is ordered with a sleeper's increment: we see it, or it sees its share. */
    if (atomic_fetch_add(&pool->sleepers, 0) != 0 && pool->process == process_number())
        for (size_t number = 1; number < sharers; number++) wake(&pool->workers[number]);

    pool->delegated += count;
    for (size_t number = 0; number < sharers; number++)
        pool->delegated -= drain_share(&pool->workers[number], &pool->workers[0]);
    wait_for_workers(pool);
    atomic_store_explicit(&pool->in_use, false, memory_order_release);
}

Pool *start_pool(size_t threads) {
    if (threads == 0) threads = 1;
    size_t bytes = sizeof(Pool) + threads * sizeof(Worker);
    Pool *pool = allocate_aligned(CACHE_LINE, bytes);
    if (!pool) return NULL;
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->process = process_number();
    pool->crowded = threads > count_cpus();
    for (pool->started = 1; pool->started < threads; pool->started++) {
        Worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        worker->number = pool->started;
        atomic_store(&worker->caller_cpu, current_cpu());
        worker->thread = start_thread(work, worker);
        if (!worker->thread) {
            const int error = errno;
            stop_pool(pool);
            errno = error;
            return NULL;
        }
        keep_off_cpu(worker, current_cpu());
        ring_alarm(worker->thread);
    }
    return pool;
}

void stop_pool(Pool *pool) {
    atomic_store(&pool->stopping, true);
    if (pool->process != process_number()) pool->started = 1;
    for (size_t number = 1; number < pool->started; number++) wake(&pool->workers[number]);
    for (size_t number = 1; number < pool->started; number++) join_thread(pool->workers[number].thread);
    free_aligned(pool);
}
