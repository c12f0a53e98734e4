/* The thread pool's contract under stress. Tasks use plain memory, so ThreadSanitizer sees any missing order.
 */
#include "system.h"
#include "pool/pool.h"
#include "unit_test.h"
#include <sched.h>
#include <signal.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_THREADS = 9, MAX_TASKS = 300, LONGER_THAN_SPINNING_US = 3000 };

typedef struct {
    size_t stamp, stamps[MAX_TASKS];
    size_t tasks_by_worker[MAX_THREADS];
} Stamping;

static void stamp_tasks(void *context, size_t begin, size_t end, size_t worker) {
    Stamping *job = context;
    for (size_t task = begin; task < end; task++) job->stamps[task] += job->stamp;
    job->tasks_by_worker[worker] += end - begin;
    if (job->stamp % 64 == 0) sched_yield(); /* lets the others in, even on one CPU */
}

static void check_stamping(Pool *pool, size_t threads, size_t count, size_t stamp) {
    Stamping job = {.stamp = stamp};
    share_tasks(pool, stamp_tasks, &job, count);
    size_t wrong = 0, total = 0;
    for (size_t task = 0; task < MAX_TASKS; task++) wrong += job.stamps[task] != (task < count ? stamp : 0);
    for (size_t worker = 0; worker < threads; worker++) total += job.tasks_by_worker[worker];
    assert_int_equal(wrong, 0);
    assert_int_equal(total, count);
}

static void every_task_runs_once(void **state) {
    (void)state;
    const size_t sizes[] = {2, 3, MAX_THREADS};
    for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++) {
        Pool *pool = start_pool(sizes[size]);
        assert_non_null(pool);
        for (size_t round = 1; round <= 10000; round++) {
            check_stamping(pool, sizes[size], round * 7 % (round % 2 ? MAX_TASKS : 12), round);
            if (round % 100 == 0)
                usleep((useconds_t)(round / 10)); /* around the time that workers fall asleep */
        }
        stop_pool(pool);
    }
}

static void count_tasks(void *context, size_t begin, size_t end, size_t worker) {
    (void)worker;
    atomic_fetch_add((atomic_size_t *)context, end - begin);
}

static void the_largest_count_does_not_overflow(void **state) {
    (void)state;
    Pool *pool = start_pool(3);
    atomic_size_t total = 0;
    share_tasks(pool, count_tasks, &total, SIZE_MAX);
    assert_true(total == SIZE_MAX);
    check_stamping(pool, 3, MAX_TASKS, 1);
    stop_pool(pool);
}

typedef struct {
    size_t threads;
    atomic_size_t arrived;
    size_t first_task[MAX_THREADS];
    pthread_t thread[MAX_THREADS];
    bool seen[MAX_THREADS];
    int cpus[MAX_THREADS];
} Meeting;

/* Returns only once every worker holds a chunk. */
static void meet(void *context, size_t begin, size_t end, size_t worker) {
    Meeting *meeting = context;
    (void)end;
    if (meeting->seen[worker]) return;
    meeting->seen[worker] = true;
    meeting->first_task[worker] = begin;
    meeting->thread[worker] = pthread_self();
    meeting->cpus[worker] = (int)count_cpus();
    meeting->arrived++;
    while (meeting->arrived < meeting->threads) sched_yield();
}

static void sleepers_wake_to_their_own_share_unpinned(void **state) {
    (void)state;
    for (size_t threads = 2; threads <= 4; threads++) {
        Pool *pool = start_pool(threads);
        for (int round = 0; round < 10; round++) {
            usleep(LONGER_THAN_SPINNING_US);
            Meeting meeting = {.threads = threads};
            share_tasks(pool, meet, &meeting, 100 * threads);
            assert_true(pthread_equal(meeting.thread[0], pthread_self()));
            for (size_t worker = 0; worker < threads; worker++) {
                assert_int_equal(meeting.first_task[worker], 100 * worker);
                assert_int_equal(meeting.cpus[worker], count_cpus());
            }
        }
        stop_pool(pool);
    }
}

static atomic_bool frozen, thawed;

static void freeze(int signal_number) {
    (void)signal_number;
    frozen = true;
    while (!thawed) sleep(0);
}

static void a_frozen_worker_holds_nobody_up(void **state) {
    (void)state;
    Pool *pool = start_pool(2);
    Meeting meeting = {.threads = 2};
    share_tasks(pool, meet, &meeting, 2);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = freeze}, NULL);
    pthread_kill(meeting.thread[1], SIGUSR1);
    while (!frozen) sched_yield();
    for (int round = 0; round < 3; round++) {
        Stamping job = {.stamp = 1};
        share_tasks(pool, stamp_tasks, &job, MAX_TASKS);
        assert_int_equal(job.tasks_by_worker[0], MAX_TASKS);
    }
    thawed = true;
    stop_pool(pool);
}

static void a_pool_stops_at_any_moment(void **state) {
    (void)state;
    for (size_t round = 0; round < 100; round++) {
        Pool *pool = start_pool(3);
        assert_non_null(pool);
        if (round % 2) check_stamping(pool, 3, round, round);
        usleep((useconds_t)(round * 8));
        stop_pool(pool);
    }
}

static atomic_bool may_rest;

static void *keep_busy(void *pool) {
    atomic_size_t total = 0;
    while (!may_rest) share_tasks(pool, count_tasks, &total, MAX_TASKS);
    return NULL;
}

static void check_in_child(Pool *pool) {
    const pid_t child = fork();
    if (child == 0) {
        enum { SECONDS = 20 };
        alarm(SECONDS);
        atomic_size_t total = 0;
        for (int round = 0; round < 2; round++) share_tasks(pool, count_tasks, &total, MAX_TASKS);
        stop_pool(pool);
        _exit(total != (size_t)2 * MAX_TASKS);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void a_forked_child_uses_and_stops_the_pool(void **state) {
    (void)state;
    Pool *pool = start_pool(3);
    for (size_t round = 0; round < 6; round++) {
        check_stamping(pool, 3, MAX_TASKS, 1);
        if (round % 2) usleep(LONGER_THAN_SPINNING_US);
        check_in_child(pool);
    }
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, keep_busy, pool), 0);
    for (size_t round = 0; round < 20; round++) check_in_child(pool);
    may_rest = true;
    pthread_join(other, NULL);
    stop_pool(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(the_largest_count_does_not_overflow),
        cmocka_unit_test(sleepers_wake_to_their_own_share_unpinned),
        cmocka_unit_test(a_frozen_worker_holds_nobody_up),
        cmocka_unit_test(a_pool_stops_at_any_moment),
        cmocka_unit_test(a_forked_child_uses_and_stops_the_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
