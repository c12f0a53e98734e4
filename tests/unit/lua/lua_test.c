/* Runs a Lua unit test in the interpreter that ingot itself uses. */
#include "gen/host/interpreter.h"

int main(int argc, char **argv) {
    return interpreter_run("package.preload.luaunit = assert(loadfile([[" LUAUNIT_PATH "]]))"
                           "package.path = [[" TESTS_FOLDER "/?.lua]]"
                           "return require('runner')(arg)",
                           argc, argv);
}
