/* What the runtime needs of Linux, macOS or Windows. Include it before any other header.
 * Paths are UTF-8. Unless a comment says otherwise, an int is 0 or an errno, and NULL comes with errno set.
 */
#ifndef INGOT_SYSTEM_H
#define INGOT_SYSTEM_H

/* -std=c11 hides POSIX and Linux's extensions. With MinGW, this also chooses a printf that knows %zu. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#if defined(_WIN32) && !defined(_FILE_OFFSET_BITS)
#define _FILE_OFFSET_BITS 64
#endif

#include "marks.h"
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef _WIN32
#define SEPARATORS "/\\"
#define PRINTF_STYLE __MINGW_PRINTF_FORMAT
#else
#define SEPARATORS "/"
#define PRINTF_STYLE printf
#endif

/* Makes the arguments UTF-8 and the standard streams binary, and lets a limit on file size fail a write. */
INTERNAL int prepare_process(int *argc, char ***argv);

INTERNAL long process_number(void);

/* Between these, a signal to stop waits. */
INTERNAL void hold_signals(void);
INTERNAL void release_signals(void);

/* The monotonic clock. */
INTERNAL int64_t now_ns(void);

INTERNAL void *allocate_aligned(size_t alignment, size_t bytes);
INTERNAL void free_aligned(void *memory);

/* Only advice: a refusal costs speed. */
INTERNAL void ask_for_huge_pages(void *memory, size_t bytes);

typedef struct Thread Thread;

/* How many CPUs this process may run on. */
INTERNAL size_t usable_cpus(void);

/* The CPU's number, or -1 where threads need no steering. */
INTERNAL int current_cpu(void);

INTERNAL void yield_cpu(void);

/* The body starts at the first ring of the thread's alarm. */
INTERNAL Thread *start_thread(void (*body)(void *), void *argument);
INTERNAL void join_thread(Thread *thread);

/* Each ring ends one wait, and never blocks. */
INTERNAL void ring_alarm(Thread *thread);
INTERNAL void wait_for_alarm(Thread *self);

/* Keeps a thread off one CPU until it lifts the bar, or ends a wait. */
INTERNAL void bar_from_cpu(Thread *thread, int cpu);
INTERNAL void lift_bar(Thread *self);

/* These two are for free(). */
INTERNAL char *own_path(void);
INTERNAL char *home_folder(void);

INTERNAL FILE *open_file(const char *path, const char *mode);

/* A file in that folder that has no name until it is given one. NULL where the system has none. */
INTERNAL FILE *open_nameless(const char *folder);
INTERNAL int name_file(FILE *nameless, const char *path);
INTERNAL bool may_keep_open(size_t file_count);

/* Waits until the file is on its disk. */
INTERNAL int sync_file(FILE *file);

/* All of a file, to read until the process ends. */
INTERNAL const void *map_file(const char *path, size_t *bytes);

INTERNAL bool path_exists(const char *path);

/* Not a link, a folder or a device. */
INTERNAL bool is_plain_file(const char *path);

INTERNAL bool is_same_file(const char *path, const char *other);

/* It replaces a file of the new name. */
INTERNAL int rename_file(const char *path, const char *new_path);

INTERNAL void remove_file(const char *path);

INTERNAL int make_folder(const char *path);

INTERNAL int visit_folder(const char *folder, void (*visit)(void *context, const char *name), void *context);

/* Waits for other processes that hold it. Where the system refuses a lock, there is none. */
INTERNAL intptr_t lock_folder(const char *folder);
INTERNAL void unlock_folder(intptr_t lock);

#endif
