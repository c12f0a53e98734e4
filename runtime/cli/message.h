/* Lines for people, and the ways in which the program gives up. */
#ifndef INGOT_MESSAGE_H
#define INGOT_MESSAGE_H

#include "system.h"
#include <stdio.h>

enum { EXIT_BAD_INPUT = 2, EXIT_SYSTEM = 3 };

INTERNAL void *check_allocation(void *memory);

/* Zeroed memory for free(), never NULL. */
INTERNAL void *allocate(size_t count, size_t size);

/* Formatted text for free(), never NULL. */
INTERNAL __attribute__((format(PRINTF_STYLE, 1, 2))) char *format_text(const char *format, ...);

/* Both texts are for free(), and so is the result. Nothing comes between them if the first is empty. */
INTERNAL char *join_texts(char *start, const char *between, char *end);

/* Prints one line. Control characters come out as \xNN, so that a name cannot command the terminal. */
INTERNAL __attribute__((format(PRINTF_STYLE, 2, 3))) void print_line(FILE *stream, const char *format, ...);

/* Prints the model's name and one such line on standard error, and exits. */
INTERNAL __attribute__((format(PRINTF_STYLE, 2, 3))) _Noreturn void fail(int status, const char *format, ...);

INTERNAL const char *write_remedy(int error, const char *otherwise);

INTERNAL void flush_standard_output(void);

#endif
