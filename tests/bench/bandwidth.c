/* Prints the gigabytes a second at which some threads read memory: the median of some passes, in whichever
 * of two ways is faster. Some cores want one stream that is fetched far ahead, and others several streams. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BYTES = 256 << 20, HUGE_PAGE = 2 << 20, AHEAD = 8192, LINE = 64, PASSES = 11, WAYS = 2, STREAMS = 4 };
/* Streams a power of two apart would fall into the same sets of the cache. */
enum { STREAM_BYTES = BYTES / STREAMS - 17 * LINE };

static pthread_barrier_t together;
static cpu_set_t allowed;
static double seconds[WAYS][PASSES];
static int started;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Threads that wake each other would otherwise share a CPU. */
static void keep_to_own_cpu(int number) {
    int cpu = -1;
    for (int left = number % CPU_COUNT(&allowed); left >= 0; left -= CPU_ISSET(cpu, &allowed) != 0) cpu++;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

static void read_one_stream(const char *memory) {
    for (long at = 0; at < (long)STREAMS * STREAM_BYTES; at += LINE) {
        __builtin_prefetch(memory + at + AHEAD);
        (void)*(const volatile char *)(memory + at);
    }
}

static void read_streams(const char *memory) {
    for (long at = 0; at < STREAM_BYTES; at += LINE)
        for (long stream = 0; stream < STREAMS; stream++)
            (void)*(const volatile char *)(memory + stream * STREAM_BYTES + at);
}

static void *measure(void *unused) {
    const int number = __atomic_fetch_add(&started, 1, __ATOMIC_RELAXED);
    keep_to_own_cpu(number);
    char *memory = aligned_alloc(HUGE_PAGE, BYTES + HUGE_PAGE);
    if (!memory) abort();
    madvise(memory, BYTES, MADV_HUGEPAGE);
    memset(memory, 1, BYTES);
    for (int pass = 0; pass < WAYS * PASSES; pass++) {
        pthread_barrier_wait(&together);
        const double start = now();
        (pass % WAYS ? read_streams : read_one_stream)(memory);
        pthread_barrier_wait(&together);
        if (number == 0) seconds[pass % WAYS][pass / WAYS] = now() - start;
    }
    free(memory);
    return unused;
}

int main(int count, char **words) {
    const long threads = count == 2 ? strtol(words[1], NULL, 10) : 0;
    if (threads < 1 || threads > CPU_SETSIZE) {
        fputs("usage: bandwidth THREADS\n", stderr);
        return 2;
    }
    sched_getaffinity(0, sizeof allowed, &allowed);
    pthread_barrier_init(&together, NULL, (unsigned)threads);
    pthread_t handles[CPU_SETSIZE];
    for (long thread = 0; thread < threads; thread++)
        if (pthread_create(&handles[thread], NULL, measure, NULL) != 0) return 1;
    for (long thread = 0; thread < threads; thread++) pthread_join(handles[thread], NULL);
    double best = 0;
    for (int way = 0; way < WAYS; way++) {
        qsort(seconds[way], PASSES, sizeof(double), by_size);
        const double rate = (double)threads * STREAMS * STREAM_BYTES / seconds[way][PASSES / 2] / 1e9;
        if (rate > best) best = rate;
    }
    printf("%.1f\n", best);
    return 0;
}
