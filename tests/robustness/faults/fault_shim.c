/* For LD_PRELOAD: numbers the calls by which a program changes files, and puts a fault at one of them.
 *
 *   FAULT_TRACE   the file that gets a line for each call: its name and its path
 *   FAULT_AT      the number of the call, from 1
 *   FAULT_SIGNAL  is sent to the program's group before that call; without it, the call finds the disk full
 *   FAULT_FORKS   if set, a fork that has left the group gets the signal too, as in a crash
 *   FAULT_APART   a folder that acts as a file system of its own: nothing can be renamed out of it */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

static long *calls; /* shared with forks */
static int trace;
static pid_t group;

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

__attribute__((constructor)) static void set_up(void) {
    const char *path = getenv("FAULT_TRACE");
    trace = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE) : -1;
    calls = mmap(NULL, sizeof *calls, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    group = getpgrp();
    unsetenv("LD_PRELOAD"); /* the program's tools are not under test */
}

static bool is_full(const char *call, const char *path) {
    dprintf(trace, "%s %s\n", call, path);
    if (++*calls != number_in("FAULT_AT")) return false;
    const int number = (int)number_in("FAULT_SIGNAL");
    if (number) kill(-group, number);
    if (number && getenv("FAULT_FORKS")) raise(number);
    errno = ENOSPC;
    return !number;
}

static bool is_stream_full(const char *call, FILE *stream) {
    const int descriptor = fileno(stream);
    if (descriptor <= STDERR_FILENO || (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) return false;
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && is_full(call, path);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
FILE *fopen(const char *path, const char *mode) {
    return *mode == 'w' && is_full("fopen", path) ? NULL : REAL(fopen)(path, mode);
}

FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }

/* The C library's own writes cannot be replaced, so they go to /dev/full, and fail when the buffer is
 * flushed. */
size_t fwrite(const void *bytes, size_t size, size_t count, FILE *stream) {
    if (size && count && is_stream_full("fwrite", stream)) {
        const int full = open("/dev/full", O_WRONLY);
        dup2(full, fileno(stream));
        close(full);
    }
    return REAL(fwrite)(bytes, size, count, stream);
}

int fclose(FILE *stream) {
    const bool fails = is_stream_full("fclose", stream);
    const int result = REAL(fclose)(stream);
    if (fails) errno = ENOSPC;
    return fails ? EOF : result;
}

int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) != 0 && is_full("mkdir", path) ? -1 : REAL(mkdir)(path, mode);
}

char *mkdtemp(char *pattern) { return is_full("mkdtemp", pattern) ? NULL : REAL(mkdtemp)(pattern); }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return is_full("link", to) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

static bool is_apart(const char *path) {
    const char *apart = getenv("FAULT_APART");
    return apart && strncmp(path, apart, strlen(apart)) == 0;
}

int rename(const char *from, const char *to) {
    if (is_apart(from) == is_apart(to)) return is_full("rename", to) ? -1 : REAL(rename)(from, to);
    errno = EXDEV;
    return -1;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
