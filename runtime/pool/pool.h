/* The thread pool behind ModelHooks.parallel_for. */
#ifndef INGOT_POOL_H
#define INGOT_POOL_H

#include "model.h"

/* A file that includes pool.c may make these static. */
#ifndef POOL_API
#define POOL_API
#endif

typedef struct Pool Pool;

/* How many CPUs this process may run on. */
POOL_API size_t count_cpus(void);

/* The caller is worker 0, so this starts threads - 1 more. On a failure, returns NULL and sets errno. */
POOL_API Pool *start_pool(size_t threads);

POOL_API void stop_pool(Pool *pool);

/* A ModelHooks.parallel_for. A call that finds the pool in use runs its tasks itself, as worker 0. */
POOL_API void share_tasks(void *opaque_pool, TaskRange task, void *context, size_t count);

#endif
