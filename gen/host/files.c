/* The module "host.files": the system calls that Lua's own library lacks. */
#include "buffer.h"
#include "modules.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <lauxlib.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char mapping_type[] = "Mapping";
static const char lock_type[] = "Lock";

typedef struct {
    void *address;
    size_t size;
} Mapping;

static const char *check_path(lua_State *lua, int index) {
    size_t length;
    const char *path = luaL_checklstring(lua, index, &length);
    check_argument(lua, strlen(path) == length, index, "a path holds a zero byte");
    return path;
}

/* Returns nil, the reason and errno. */
static int push_failure(lua_State *lua) { return luaL_fileresult(lua, 0, NULL); }

static int close_and_push_failure(lua_State *lua, int descriptor) {
    int results = push_failure(lua);
    close(descriptor);
    return results;
}

static int get_status(lua_State *lua) {
    struct stat status;
    if (stat(check_path(lua, 1), &status) != 0) return push_failure(lua);
    lua_createtable(lua, 0, 3);
    lua_pushstring(lua, S_ISREG(status.st_mode) ? "file" : S_ISDIR(status.st_mode) ? "folder" : "other");
    lua_setfield(lua, -2, "kind");
    lua_pushinteger(lua, status.st_size);
    lua_setfield(lua, -2, "size");
    lua_pushinteger(lua, status.st_mode & ACCESSPERMS);
    lua_setfield(lua, -2, "mode");
    return 1;
}

static int set_mode(lua_State *lua) {
    return luaL_fileresult(lua, chmod(check_path(lua, 1), (mode_t)luaL_checkinteger(lua, 2)) == 0, NULL);
}

static int real_path(lua_State *lua) {
    char resolved[PATH_MAX];
    if (!realpath(check_path(lua, 1), resolved)) return push_failure(lua);
    lua_pushstring(lua, resolved);
    return 1;
}

static int unmap(lua_State *lua) {
    Mapping *mapping = luaL_checkudata(lua, 1, mapping_type);
    if (mapping->address) munmap(mapping->address, mapping->size);
    return 0;
}

static int map_file(lua_State *lua) {
    const char *path = check_path(lua, 1);
    Mapping *mapping = lua_newuserdatauv(lua, sizeof *mapping, 0);
    *mapping = (Mapping){0};
    luaL_setmetatable(lua, mapping_type);

    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block the open */
    if (descriptor < 0) return push_failure(lua);
    struct stat status;
    if (fstat(descriptor, &status) != 0) return close_and_push_failure(lua, descriptor);
    size_t size = (size_t)status.st_size;
    void *address = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (address == MAP_FAILED) return close_and_push_failure(lua, descriptor);
    close(descriptor);

    *mapping = (Mapping){address, size};
    if (address)
        buffer_push_view(lua, -1, address, size);
    else
        buffer_push(lua, 0);
    return 1;
}

static int write_bytes(lua_State *lua) {
    const luaL_Stream *stream = luaL_checkudata(lua, 1, LUA_FILEHANDLE);
    check_argument(lua, stream->closef, 1, "the file is closed");
    size_t size;
    const unsigned char *bytes = buffer_check_bytes(lua, 2, &size);
    return luaL_fileresult(lua, fwrite(bytes, 1, size, stream->f) == size, NULL);
}

static int flush_file(lua_State *lua) {
    const int descriptor = open(check_path(lua, 1), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return push_failure(lua);
    if (fsync(descriptor) != 0) return close_and_push_failure(lua, descriptor);
    return luaL_fileresult(lua, close(descriptor) == 0, NULL);
}

static int list_folder(lua_State *lua) {
    DIR *folder = opendir(check_path(lua, 1));
    if (!folder) return push_failure(lua);
    lua_newtable(lua);
    lua_Integer count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        lua_pushstring(lua, entry->d_name);
        lua_rawseti(lua, -2, ++count);
    }
    closedir(folder);
    return 1;
}

static int make_folder(lua_State *lua) {
    return luaL_fileresult(lua, mkdir(check_path(lua, 1), ACCESSPERMS) == 0, NULL);
}

static int make_unique_folder(lua_State *lua) {
    const char *pattern = lua_pushfstring(lua, "%sXXXXXX", check_path(lua, 1));
    char *path = (char *)buffer_push_copy(lua, pattern, strlen(pattern) + 1)->data;
    if (!mkdtemp(path)) return push_failure(lua);
    lua_pushstring(lua, path);
    return 1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type, (void)position;
    return remove(path);
}

static int remove_tree(lua_State *lua) {
    enum { OPEN_FOLDERS = 8 };
    return luaL_fileresult(
        lua, nftw(check_path(lua, 1), remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0, NULL);
}

static int unlock(lua_State *lua) {
    close(*(int *)luaL_checkudata(lua, 1, lock_type));
    return 0;
}

static int *open_folder(lua_State *lua, int flags) {
    const char *path = check_path(lua, 1);
    int *descriptor = lua_newuserdatauv(lua, sizeof *descriptor, 0);
    *descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
    return descriptor;
}

static int lock_folder(lua_State *lua) {
    const bool has_callback = lua_isfunction(lua, 2);
    const int *descriptor = open_folder(lua, 0);
    if (*descriptor < 0) return push_failure(lua);
    if (has_callback && flock(*descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        lua_pushvalue(lua, 2);
        lua_call(lua, 0, 0);
    }
    if (flock(*descriptor, LOCK_EX) != 0) return close_and_push_failure(lua, *descriptor);
    luaL_setmetatable(lua, lock_type);
    return 1;
}

static int is_abandoned(lua_State *lua) {
    const int descriptor = *open_folder(lua, O_NOFOLLOW);
    struct stat status;
    lua_pushboolean(lua, descriptor >= 0 && fstat(descriptor, &status) == 0 && status.st_uid == geteuid() &&
                             flock(descriptor, LOCK_EX | LOCK_NB) == 0);
    if (descriptor >= 0) close(descriptor);
    return 1;
}

/* Takes the list of paths at index 1. Gives 0 or an errno. */
static int rename_pairs(lua_State *lua) {
    for (lua_Integer i = 1; i < (lua_Integer)lua_rawlen(lua, 1); i += 2) {
        lua_rawgeti(lua, 1, i);
        lua_rawgeti(lua, 1, i + 1);
        if (rename(lua_tostring(lua, -2), lua_tostring(lua, -1)) != 0) return errno;
        lua_pop(lua, 2);
    }
    return 0;
}

static int rename_all(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    sigset_t all, earlier;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &earlier);
    const pid_t child = fork();
    if (child == 0) {
        setsid();
        _exit(rename_pairs(lua));
    }
    int error = EINTR, status = 0;
    if (child < 0)
        error = rename_pairs(lua);
    else if (waitpid(child, &status, 0) == child && WIFEXITED(status))
        error = WEXITSTATUS(status);
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    errno = error;
    return luaL_fileresult(lua, error == 0, NULL);
}

static void define_type(lua_State *lua, const char *name, const char *event, lua_CFunction release) {
    luaL_newmetatable(lua, name);
    lua_pushcfunction(lua, release);
    lua_setfield(lua, -2, event);
}

int luaopen_host_files(lua_State *lua) {
    static const luaL_Reg functions[] = {{"status", get_status},
                                         {"set_mode", set_mode},
                                         {"real_path", real_path},
                                         {"map", map_file},
                                         {"write", write_bytes},
                                         {"flush", flush_file},
                                         {"list", list_folder},
                                         {"make_folder", make_folder},
                                         {"make_unique_folder", make_unique_folder},
                                         {"remove_tree", remove_tree},
                                         {"lock_folder", lock_folder},
                                         {"is_abandoned", is_abandoned},
                                         {"rename_all", rename_all},
                                         {NULL, NULL}};
    define_type(lua, mapping_type, "__gc", unmap);
    define_type(lua, lock_type, "__close", unlock);
    luaL_newlib(lua, functions);
    return 1;
}
