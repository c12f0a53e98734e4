/* All that the runtime does differently on Linux, macOS and Windows. */
#include "system.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static int errno_unless(bool succeeded) { return succeeded ? 0 : errno; }

#ifndef _WIN32 /* ---- Linux and macOS ------------------------------------------------------------------ */

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <dispatch/dispatch.h>
#include <limits.h>
#include <mach-o/dyld.h>

/* Its sem_init always fails. */
typedef dispatch_semaphore_t Alarm;
static int make_alarm(Alarm *alarm) { return (*alarm = dispatch_semaphore_create(0)) ? 0 : ENOMEM; }
static void drop_alarm(Alarm *alarm) { dispatch_release(*alarm); }
static void post_alarm(Alarm *alarm) { dispatch_semaphore_signal(*alarm); }
static void take_alarm(Alarm *alarm) { dispatch_semaphore_wait(*alarm, DISPATCH_TIME_FOREVER); }

char *own_path(void) {
    char path[PATH_MAX];
    uint32_t room = sizeof path;
    return _NSGetExecutablePath(path, &room) == 0 ? realpath(path, NULL) : NULL;
}

/* Its CLOCK_MONOTONIC counts whole microseconds. */
#define FINEST_CLOCK CLOCK_UPTIME_RAW

/* Its fsync stops at the drive's cache, but not every file system knows the other way. */
int sync_file(FILE *file) {
    return errno_unless(fcntl(fileno(file), F_FULLFSYNC) != -1 || fsync(fileno(file)) == 0);
}
#else
#include <semaphore.h>

typedef sem_t Alarm;
static int make_alarm(Alarm *alarm) { return errno_unless(sem_init(alarm, 0, 0) == 0); }
static void drop_alarm(Alarm *alarm) { sem_destroy(alarm); }
static void post_alarm(Alarm *alarm) { sem_post(alarm); }
static void take_alarm(Alarm *alarm) {
    while (sem_wait(alarm) != 0 && errno == EINTR) continue;
}

char *own_path(void) { return realpath("/proc/self/exe", NULL); }

#define FINEST_CLOCK CLOCK_MONOTONIC

int sync_file(FILE *file) { return errno_unless(fsync(fileno(file)) == 0); }
#endif

struct Thread {
    pthread_t handle;
    Alarm alarm;
    void (*body)(void *);
    void *argument;
#ifdef __linux__
    bool barred;
    cpu_set_t allowed_before;
#endif
};

#ifdef __linux__
size_t usable_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (size_t)CPU_COUNT(&allowed);
    return CPU_SETSIZE; /* the call fails only where the machine has more */
}

int current_cpu(void) { return sched_getcpu(); }

void bar_from_cpu(Thread *thread, int cpu) {
    cpu_set_t *before = &thread->allowed_before;
    if (cpu < 0 || pthread_getaffinity_np(thread->handle, sizeof *before, before) != 0) return;
    cpu_set_t others = *before;
    CPU_CLR((size_t)cpu, &others);
    thread->barred = pthread_setaffinity_np(thread->handle, sizeof others, &others) == 0;
}

void lift_bar(Thread *self) {
    if (self->barred)
        pthread_setaffinity_np(self->handle, sizeof self->allowed_before, &self->allowed_before);
    self->barred = false;
}

void ask_for_huge_pages(void *memory, size_t bytes) {
    enum { PAGE_BYTES = 2 << 20 };
    const size_t lead = -(uintptr_t)memory % PAGE_BYTES;
    if (bytes >= lead + PAGE_BYTES)
        madvise((char *)memory + lead, (bytes - lead) / PAGE_BYTES * PAGE_BYTES, MADV_HUGEPAGE);
}

FILE *open_nameless(const char *folder) {
    const int descriptor = path_exists("/proc/self/fd") ? open(folder, O_TMPFILE | O_WRONLY, 0666) : -1;
    return descriptor < 0 ? NULL : fdopen(descriptor, "wb");
}

int name_file(FILE *nameless, const char *path) {
    char handle[sizeof "/proc/self/fd/-2147483648"];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", fileno(nameless));
    return errno_unless(linkat(AT_FDCWD, handle, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0);
}

bool may_keep_open(size_t file_count) { return (long)file_count < sysconf(_SC_OPEN_MAX) / 2; }
#else
size_t usable_cpus(void) { return (size_t)sysconf(_SC_NPROCESSORS_ONLN); }
#endif

int prepare_process(int *argc, char ***argv) { /* NOLINT(readability-non-const-parameter) */
    (void)argc, (void)argv;
    return errno_unless(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
}

long process_number(void) { return getpid(); }

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
enum { STOP_SIGNALS = sizeof stop_signals / sizeof *stop_signals };
static struct sigaction usual_actions[STOP_SIGNALS];

static volatile sig_atomic_t held_signal;

static void note_signal(int number) { held_signal = number; }

/* A mask would not do, because any of the threads may get the signal. */
void hold_signals(void) {
    const struct sigaction holding = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    for (size_t index = 0; index < STOP_SIGNALS; index++)
        sigaction(stop_signals[index], &holding, &usual_actions[index]);
}

void release_signals(void) {
    for (size_t index = 0; index < STOP_SIGNALS; index++)
        sigaction(stop_signals[index], &usual_actions[index], NULL);
    if (held_signal) raise(held_signal);
}

HOT int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(FINEST_CLOCK, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void *allocate_aligned(size_t alignment, size_t bytes) {
    void *memory = NULL;
    errno = posix_memalign(&memory, alignment, bytes);
    return memory;
}

void free_aligned(void *memory) { free(memory); }

void yield_cpu(void) { sched_yield(); }

static void *enter_thread(void *thread) {
    Thread *self = thread;
    wait_for_alarm(self);
    self->body(self->argument);
    return NULL;
}

Thread *start_thread(void (*body)(void *), void *argument) {
    Thread *thread = malloc(sizeof *thread);
    if (!thread) return NULL;
    *thread = (Thread){.body = body, .argument = argument};
    int error = make_alarm(&thread->alarm);
    if (!error) {
        error = pthread_create(&thread->handle, NULL, enter_thread, thread);
        if (!error) return thread;
        drop_alarm(&thread->alarm);
    }
    free(thread);
    errno = error;
    return NULL;
}

void join_thread(Thread *thread) {
    pthread_join(thread->handle, NULL);
    drop_alarm(&thread->alarm);
    free(thread);
}

void ring_alarm(Thread *thread) { post_alarm(&thread->alarm); }

void wait_for_alarm(Thread *self) {
    take_alarm(&self->alarm);
    lift_bar(self);
}

char *home_folder(void) {
    const char *home = getenv("HOME");
    return home ? strdup(home) : NULL;
}

FILE *open_file(const char *path, const char *mode) { return fopen(path, mode); }

const void *map_file(const char *path, size_t *bytes) {
    struct stat status;
    const int file = open(path, O_RDONLY | O_NONBLOCK);
    if (file < 0) return NULL;
    const void *start = MAP_FAILED;
    if (fstat(file, &status) == 0) {
        *bytes = (size_t)status.st_size;
        if (S_ISDIR(status.st_mode))
            errno = EISDIR;
        else
            start = *bytes ? mmap(NULL, *bytes, PROT_READ, MAP_PRIVATE, file, 0) : "";
    }
    close(file);
    return start == MAP_FAILED ? NULL : start;
}

bool path_exists(const char *path) { return access(path, F_OK) == 0; }

bool is_plain_file(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_same_file(const char *path, const char *other) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

int rename_file(const char *path, const char *new_path) { return errno_unless(rename(path, new_path) == 0); }

void remove_file(const char *path) { unlink(path); }

int make_folder(const char *path) { return errno_unless(mkdir(path, 0777) == 0); }

int visit_folder(const char *folder, void (*visit)(void *context, const char *name), void *context) {
    DIR *listing = opendir(folder);
    if (!listing) return errno;
    for (const struct dirent *entry; errno = 0, (entry = readdir(listing)) != NULL;)
        visit(context, entry->d_name);
    const int error = errno;
    closedir(listing);
    return error;
}

intptr_t lock_folder(const char *folder) {
    const int lock = open(folder, O_RDONLY);
    if (lock >= 0) flock(lock, LOCK_EX);
    return lock;
}

void unlock_folder(intptr_t lock) {
    if (lock >= 0) close((int)lock);
}

#else /* ---- Windows ----------------------------------------------------------------------------------- */

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <io.h>
#include <malloc.h>
#include <process.h>
#include <shellapi.h>
#include <stdatomic.h>
#include <wchar.h>

enum { MOST_PATH_UNITS = 32768 };

struct Thread {
    HANDLE handle, alarm;
    void (*body)(void *);
    void *argument;
};

/* Also sets errno. */
static int last_error_unless(bool succeeded) {
    if (succeeded) return 0;
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
        return errno = ENOENT;
    case ERROR_ALREADY_EXISTS:
        return errno = EEXIST;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
        return errno = EACCES;
    case ERROR_DIRECTORY:
        return errno = ENOTDIR;
    case ERROR_DISK_FULL:
        return errno = ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
        return errno = ENOMEM;
    case ERROR_INVALID_NAME:
        return errno = EINVAL;
    default:
        return errno = EIO;
    }
}

typedef struct {
    wchar_t units[MOST_PATH_UNITS];
} WideText;

/* A path that does not fit comes out empty, and so is not found. The result lasts until its block ends. */
#define WIDE(text) widened(text, &(WideText){{0}})

/* Windows takes a long path only in full and behind \\?\, or behind \\?\UNC\ for a server's. */
static const wchar_t *widened(const char *path, WideText *room) {
    enum { PREFIX_ROOM = 8, SHORT_UNITS = MAX_PATH - 12 /* a folder must leave room for a name */ };
    WideText given;
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, given.units, MOST_PATH_UNITS)) return L"";
    wchar_t *const full = room->units + PREFIX_ROOM;
    const DWORD length = GetFullPathNameW(given.units, MOST_PATH_UNITS - PREFIX_ROOM, full, NULL);
    if (length == 0 || length >= MOST_PATH_UNITS - PREFIX_ROOM) return L"";
    const bool has_drive = full[0] != L'\\';
    if (length < SHORT_UNITS || (!has_drive && (full[2] == L'?' || full[2] == L'.'))) return full;
    return has_drive ? wmemcpy(full - 4, L"\\\\?\\", 4) : wmemcpy(full - 6, L"\\\\?\\UNC", 7);
}

static char *narrowed(const wchar_t *text) {
    const int bytes = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = malloc((size_t)bytes);
    if (narrow) WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, bytes, NULL, NULL);
    return narrow;
}

static UINT usual_code_page;

static void restore_console(void) {
    fflush(NULL);
    SetConsoleOutputCP(usual_code_page);
}

static SRWLOCK holding = SRWLOCK_INIT;
static atomic_bool is_stopping;

/* It waits on a thread of its own: a closed console ends the process on its return, whatever it answers. */
static BOOL WINAPI await_release(DWORD event) {
    (void)event;
    atomic_store(&is_stopping, true);
    AcquireSRWLockExclusive(&holding);
    SetConsoleOutputCP(usual_code_page);
    return FALSE;
}

void hold_signals(void) { AcquireSRWLockExclusive(&holding); }

void release_signals(void) {
    ReleaseSRWLockExclusive(&holding);
    if (atomic_load(&is_stopping)) Sleep(INFINITE);
}

int prepare_process(int *argc, char ***argv) {
    FILE *const streams[] = {stdin, stdout, stderr};
    for (size_t index = 0; index < sizeof streams / sizeof *streams; index++)
        _setmode(_fileno(streams[index]), _O_BINARY);
    usual_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8)) atexit(restore_console);
    SetConsoleCtrlHandler(await_release, TRUE);
    wchar_t **words = CommandLineToArgvW(GetCommandLineW(), argc);
    if (!words || !(*argv = calloc((size_t)*argc + 1, sizeof **argv))) return ENOMEM;
    for (int index = 0; index < *argc; index++)
        if (!((*argv)[index] = narrowed(words[index]))) return ENOMEM;
    LocalFree(words);
    return 0;
}

long process_number(void) { return (long)GetCurrentProcessId(); }

HOT int64_t now_ns(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return now.QuadPart / rate.QuadPart * 1000000000 +
           now.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

void *allocate_aligned(size_t alignment, size_t bytes) { return _aligned_malloc(bytes, alignment); }

void free_aligned(void *memory) { _aligned_free(memory); }

size_t usable_cpus(void) {
    DWORD_PTR allowed = 0, all = 0;
    USHORT groups = 0;
    /* A mask tells of one group of 64. From Windows 11 on, a process starts with all the groups. */
    GetProcessGroupAffinity(GetCurrentProcess(), &groups, NULL);
    if (groups <= 1 && GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed)
        return (size_t)__builtin_popcountll(allowed);
    return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

void yield_cpu(void) { SwitchToThread(); }

static unsigned __stdcall enter_thread(void *thread) {
    Thread *self = thread;
    wait_for_alarm(self);
    self->body(self->argument);
    return 0;
}

Thread *start_thread(void (*body)(void *), void *argument) {
    Thread *thread = malloc(sizeof *thread);
    if (!thread) return NULL;
    *thread = (Thread){.alarm = CreateSemaphoreW(NULL, 0, MAXLONG, NULL), .body = body, .argument = argument};
    if (!last_error_unless(thread->alarm)) {
        thread->handle = (HANDLE)_beginthreadex(NULL, 0, enter_thread, thread, 0, NULL);
        if (thread->handle) return thread;
        CloseHandle(thread->alarm);
    }
    free(thread);
    return NULL;
}

void join_thread(Thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    CloseHandle(thread->alarm);
    free(thread);
}

void ring_alarm(Thread *thread) { ReleaseSemaphore(thread->alarm, 1, NULL); }

void wait_for_alarm(Thread *self) { WaitForSingleObject(self->alarm, INFINITE); }

char *own_path(void) {
    WideText path;
    return last_error_unless(GetModuleFileNameW(NULL, path.units, MOST_PATH_UNITS)) ? NULL
                                                                                    : narrowed(path.units);
}

char *home_folder(void) {
    const wchar_t *home = _wgetenv(L"USERPROFILE");
    return home ? narrowed(home) : NULL;
}

FILE *open_file(const char *path, const char *mode) {
    wchar_t letters[sizeof "w+bx"] = L"";
    MultiByteToWideChar(CP_UTF8, 0, mode, -1, letters, sizeof letters / sizeof *letters);
    return _wfopen(WIDE(path), letters);
}

int sync_file(FILE *file) { return errno_unless(_commit(_fileno(file)) == 0); }

/* A folder too. NULL for a failure. */
static HANDLE open_handle(const char *path, DWORD rights) {
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_DELETE;
    HANDLE file =
        CreateFileW(WIDE(path), rights, sharing, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return last_error_unless(file != INVALID_HANDLE_VALUE) ? NULL : file;
}

const void *map_file(const char *path, size_t *bytes) {
    HANDLE file = open_handle(path, GENERIC_READ);
    if (!file) return NULL;
    LARGE_INTEGER size = {.QuadPart = 0};
    GetFileSizeEx(file, &size);
    *bytes = (size_t)size.QuadPart;
    HANDLE mapping = *bytes ? CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
    const void *start = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : *bytes ? NULL : "";
    last_error_unless(start);
    if (mapping) CloseHandle(mapping);
    CloseHandle(file);
    return start;
}

bool path_exists(const char *path) { return GetFileAttributesW(WIDE(path)) != INVALID_FILE_ATTRIBUTES; }

bool is_plain_file(const char *path) {
    const DWORD others = FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT | FILE_ATTRIBUTE_DEVICE;
    return !(GetFileAttributesW(WIDE(path)) & others); /* a failure has every bit */
}

typedef struct {
    char text[sizeof "ingot-01234567-01234567-01234567"];
} Identity;

/* The same for every path to one file, and empty if there is no such file. */
static Identity identity_of(const char *path) {
    Identity identity = {""};
    BY_HANDLE_FILE_INFORMATION facts;
    HANDLE file = open_handle(path, 0);
    if (file && GetFileInformationByHandle(file, &facts))
        snprintf(identity.text, sizeof identity.text, "ingot-%lx-%lx-%lx", facts.dwVolumeSerialNumber,
                 facts.nFileIndexHigh, facts.nFileIndexLow);
    if (file) CloseHandle(file);
    return identity;
}

bool is_same_file(const char *path, const char *other) {
    const Identity a = identity_of(path), b = identity_of(other);
    return *a.text && strcmp(a.text, b.text) == 0;
}

int rename_file(const char *path, const char *new_path) {
    return last_error_unless(MoveFileExW(WIDE(path), WIDE(new_path), MOVEFILE_REPLACE_EXISTING));
}

void remove_file(const char *path) { DeleteFileW(WIDE(path)); }

/* A drive's root gives "access denied". */
int make_folder(const char *path) {
    return path_exists(path) ? EEXIST : last_error_unless(CreateDirectoryW(WIDE(path), NULL));
}

int visit_folder(const char *folder, void (*visit)(void *context, const char *name), void *context) {
    char *pattern = NULL;
    if (asprintf(&pattern, "%s/*", folder) < 0) return ENOMEM;
    WIN32_FIND_DATAW entry;
    HANDLE listing = FindFirstFileW(WIDE(pattern), &entry);
    int error = last_error_unless(listing != INVALID_HANDLE_VALUE || GetLastError() == ERROR_FILE_NOT_FOUND);
    free(pattern);
    if (listing == INVALID_HANDLE_VALUE) return error;
    do {
        char *name = narrowed(entry.cFileName);
        if (name) visit(context, name);
        error = name ? 0 : ENOMEM;
        free(name);
    } while (!error && FindNextFileW(listing, &entry));
    if (!error) error = last_error_unless(GetLastError() == ERROR_NO_MORE_FILES);
    FindClose(listing);
    return error;
}

intptr_t lock_folder(const char *folder) {
    const Identity identity = identity_of(folder);
    HANDLE lock = CreateMutexA(NULL, FALSE, identity.text);
    if (lock) WaitForSingleObject(lock, INFINITE);
    return (intptr_t)lock;
}

void unlock_folder(intptr_t lock) {
    if (lock && ReleaseMutex((HANDLE)lock)) CloseHandle((HANDLE)lock);
}
#endif

#ifndef __linux__ /* ---- What only Linux has or needs -------------------------------------------------- */
int current_cpu(void) { return -1; }
void bar_from_cpu(Thread *thread, int cpu) { (void)thread, (void)cpu; }
void lift_bar(Thread *self) { (void)self; }
void ask_for_huge_pages(void *memory, size_t bytes) { (void)memory, (void)bytes; }
FILE *open_nameless(const char *folder) { return (void)folder, NULL; }
int name_file(FILE *nameless, const char *path) { return (void)nameless, (void)path, ENOSYS; }
bool may_keep_open(size_t file_count) { return (void)file_count, false; }
#endif
