/* ingot, which ends its output with how many thousand instructions Lua has run. Unlike time, that repeats. */
#include "gen/host/interpreter.h"

int main(int argc, char **argv) {
    return interpreter_run("local thousands = 0 "
                           "debug.sethook(function() thousands = thousands + 1 end, '', 1000) "
                           "local status = require('cli.main')(arg) "
                           "print(thousands) "
                           "return status",
                           argc, argv);
}
