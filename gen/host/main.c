/* The program `ingot`. Everything that it does starts in gen/cli/main.lua. */
#include "interpreter.h"

int main(int argc, char **argv) { return interpreter_run("return require('cli.main')(arg)", argc, argv); }
