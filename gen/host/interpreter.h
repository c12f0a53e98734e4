/* The Lua interpreter, with the host's modules and the embedded scripts. */
#ifndef INGOT_INTERPRETER_H
#define INGOT_INTERPRETER_H

#include <lua.h>

/* NULL if there is no memory for it. */
lua_State *interpreter_open(void);

/* Runs a chunk of Lua with the command line in `arg`, and gives the exit status that the chunk returns. */
int interpreter_run(const char *chunk, int argc, char **argv);

#endif
