/* The files compiled into ingot: the scripts' bytecode, templates and the runtime's sources. */
#ifndef INGOT_EMBEDDED_H
#define INGOT_EMBEDDED_H

#include <lua.h>

typedef struct {
    const char *path; /* relative to the repository's root */
    const char *begin, *end;
} EmbeddedFile;

/* Written by embed.cmake; a null path ends it. */
extern const EmbeddedFile embedded_files[];

/* Adds `embedded` and `embedded_paths` to the table on top of the stack. */
void embedded_register(lua_State *lua);

/* An entry for package.searchers: "a.b" is gen/a/b.lua or gen/a/b/init.lua. */
int embedded_search(lua_State *lua);

#endif
