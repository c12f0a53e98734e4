/* The module "host.process": running programs without a shell, signals and the terminal. */
#include "modules.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

typedef struct {
    volatile sig_atomic_t target; /* for kill(): a process, minus a group's leader, or 0 in a free slot */
    int lifeline;
} Child;

enum { MOST_CHILDREN = 256 };
static Child children[MOST_CHILDREN];
static volatile sig_atomic_t holders, held_signal, has_terminal;

static void say(const char *text) { (void)!write(STDERR_FILENO, text, strlen(text)); }

/* Ends by the signal itself, which is how a shell or Make knows to stop too. */
static void stop(int number) {
    if (has_terminal) say("\r\033[K");
    if (number == SIGINT) say("ingot: error: interrupted by SIGINT\n");
    if (number == SIGTERM) say("ingot: error: interrupted by SIGTERM\n");
    if (number == SIGHUP) say("ingot: error: interrupted by SIGHUP\n");
    signal(number, SIG_DFL);
    raise(number);
}

static void on_signal(int number) {
    const int earlier_error = errno;
    held_signal = number;
    for (int i = 0; i < MOST_CHILDREN; i++)
        if (children[i].target) kill(children[i].target, SIGTERM);
    if (!holders) stop(number);
    errno = earlier_error;
}

static int catch_signals(lua_State *lua) {
    (void)lua;
    has_terminal = isatty(STDERR_FILENO);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit must fail the write, as a full disk does */
    signal(SIGCHLD, SIG_DFL); /* where a parent left it ignored, waitpid would give no status */
    /* Without SA_RESTART, so that a signal ends the wait for a lock. */
    struct sigaction action = {.sa_handler = on_signal}, earlier;
    for (size_t i = 0; i < sizeof stop_signals / sizeof *stop_signals; i++) {
        sigaction(stop_signals[i], NULL, &earlier);
        if (earlier.sa_handler != SIG_IGN) sigaction(stop_signals[i], &action, NULL); /* nohup's stands */
    }
    return 0;
}

static int hold_signals(lua_State *lua) {
    (void)lua;
    holders++;
    return 0;
}

static int release_signals(lua_State *lua) {
    (void)lua;
    if (--holders == 0 && held_signal) stop(held_signal);
    return 0;
}

static int is_interrupted(lua_State *lua) {
    lua_pushboolean(lua, held_signal != 0);
    return 1;
}

/* The strings stay alive in the table, and the array on the stack. */
static char **check_words(lua_State *lua, int index) {
    luaL_checktype(lua, index, LUA_TTABLE);
    size_t count = lua_rawlen(lua, index);
    check_argument(lua, count > 0, index, "no program");
    char **words = lua_newuserdatauv(lua, (count + 1) * sizeof *words, 0);
    for (size_t i = 0; i < count; i++) {
        check_argument(lua, lua_rawgeti(lua, index, (lua_Integer)i + 1) == LUA_TSTRING, index,
                       "not all strings");
        words[i] = (char *)lua_tostring(lua, -1);
        lua_pop(lua, 1);
    }
    words[count] = NULL;
    return words;
}

static Child *find_child(pid_t process) {
    for (int i = 0; i < MOST_CHILDREN; i++)
        if (abs(children[i].target) == process) return &children[i];
    return NULL;
}

/* The child holds one end of the pipe and only ingot the other. However ingot ends, even by SIGKILL, its end
 * closes, and the kernel then sends SIGTERM to the target. */
static void tie(pid_t target, const int ends[2]) {
    Child *child = find_child(0);
    if (child) {
        fcntl(ends[0], F_SETOWN, target);
        fcntl(ends[0], F_SETSIG, SIGTERM);
        fcntl(ends[0], F_SETFL, O_ASYNC);
        child->lifeline = ends[1];
        child->target = target;
    } else {
        close(ends[1]);
    }
    if (held_signal) kill(target, SIGTERM);
}

/* Destroys the actions. Gives -1 and sets errno if the program does not start. */
static pid_t spawn(char **words, posix_spawn_file_actions_t *actions, bool leads_group) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, leads_group ? POSIX_SPAWN_SETPGROUP : 0);
    posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t child = -1;
    int ends[2];
    int error = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
    if (!error) {
        fcntl(ends[0], F_SETFD, 0);
        error = posix_spawnp(&child, words[0], actions, &attributes, words, environ);
        if (error)
            close(ends[1]);
        else
            tie(leads_group ? -child : child, ends);
        close(ends[0]);
    }
    posix_spawn_file_actions_destroy(actions);
    posix_spawnattr_destroy(&attributes);
    errno = error;
    return error ? -1 : child;
}

/* Pushes the child that ended, and its status. */
static int wait_for(lua_State *lua, pid_t wanted) {
    enum { KILLED = 128 }; /* plus the signal, as shells report it */
    int status = 0;
    pid_t ended;
    while ((ended = waitpid(wanted, &status, 0)) < 0 && errno == EINTR) continue;
    Child *child = find_child(ended);
    if (child) {
        child->target = 0;
        close(child->lifeline);
    }
    lua_pushinteger(lua, ended);
    lua_pushinteger(lua, WIFEXITED(status) ? WEXITSTATUS(status) : KILLED + WTERMSIG(status));
    return 2;
}

static void write_to(posix_spawn_file_actions_t *actions, int descriptor, const char *path) {
    posix_spawn_file_actions_addopen(actions, descriptor, path, O_WRONLY | O_CREAT | O_TRUNC, DEFFILEMODE);
}

static int run(lua_State *lua) {
    const char *folder = luaL_checkstring(lua, 2);
    const bool leads_group = lua_toboolean(lua, 3);
    char **words = check_words(lua, 1);

    /* Compilers copy $PWD into debug information; this spelling is the same in every folder. */
    setenv("PWD", "/proc/self/cwd", true);

    /* In memory, so that a program can still say that the disk is full. */
    const int log = memfd_create("log", MFD_CLOEXEC);
    if (log < 0) return luaL_fileresult(lua, 0, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    const pid_t child = spawn(words, &actions, leads_group);
    if (child < 0) {
        luaL_fileresult(lua, 0, NULL);
    } else {
        char output[1 << 14];
        wait_for(lua, child);
        const ssize_t length = pread(log, output, sizeof output, 0);
        lua_pushlstring(lua, output, length > 0 ? (size_t)length : 0);
    }
    close(log);
    return child < 0 ? 3 : 2;
}

static int start(lua_State *lua) {
    const char *output = luaL_checkstring(lua, 2);
    const char *log = luaL_checkstring(lua, 3);
    char **words = check_words(lua, 1);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    write_to(&actions, STDOUT_FILENO, output);
    write_to(&actions, STDERR_FILENO, log);
    pid_t child = spawn(words, &actions, false);
    if (child < 0) return luaL_fileresult(lua, 0, NULL);
    lua_pushinteger(lua, child);
    return 1;
}

static int wait_any(lua_State *lua) { return wait_for(lua, -1); }

static int stderr_is_terminal(lua_State *lua) {
    lua_pushboolean(lua, isatty(STDERR_FILENO));
    return 1;
}

static int file_size_limit(lua_State *lua) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        lua_pushnil(lua);
    else
        lua_pushinteger(lua, (lua_Integer)limit.rlim_cur);
    return 1;
}

static int host_name(lua_State *lua) {
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, HOST_NAME_MAX);
    lua_pushstring(lua, name);
    return 1;
}

static int variable_names(lua_State *lua) {
    lua_newtable(lua);
    for (lua_Integer i = 0; environ && environ[i]; i++) {
        lua_pushlstring(lua, environ[i], strcspn(environ[i], "="));
        lua_rawseti(lua, -2, i + 1);
    }
    return 1;
}

int luaopen_host_process(lua_State *lua) {
    static const luaL_Reg functions[] = {{"run", run},
                                         {"start", start},
                                         {"wait_any", wait_any},
                                         {"host_name", host_name},
                                         {"file_size_limit", file_size_limit},
                                         {"catch_signals", catch_signals},
                                         {"hold_signals", hold_signals},
                                         {"release_signals", release_signals},
                                         {"is_interrupted", is_interrupted},
                                         {"stderr_is_terminal", stderr_is_terminal},
                                         {"variable_names", variable_names},
                                         {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
