/* Lines for people, and the ways in which the program gives up. */
#include "system.h"
#include "cli/message.h"
#include "model.h"
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

const Model *running_model = &linked_model;

void *check_allocation(void *memory) {
    if (memory) return memory;
    fprintf(stderr, "%s: out of memory; free some or raise the process's limit\n", linked_model.name);
    exit(EXIT_SYSTEM);
}

void *allocate(size_t count, size_t size) { return check_allocation(calloc(count ? count : 1, size)); }

__attribute__((format(PRINTF_STYLE, 1, 0))) static char *format_list(const char *format, va_list arguments) {
    char *text = NULL;
    return check_allocation(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

__attribute__((format(PRINTF_STYLE, 2, 0))) static void print_list(FILE *stream, const char *format,
                                                                   va_list arguments) {
    char *text = format_list(format, arguments);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) /* U+0080 to U+009F are controls too */
            fprintf(stream, "\\xc2\\x%02x", *++at);
        else
            fprintf(stream, *at < ' ' || *at == 0x7f ? "\\x%02x" : "%c", *at);
    }
    fputc('\n', stream);
    free(text);
}

void print_line(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_list(stream, format, arguments);
    va_end(arguments);
}

_Noreturn void fail(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", linked_model.name);
    print_list(stderr, format, arguments);
    va_end(arguments);
    exit(status);
}

const char *write_remedy(int error, const char *otherwise) {
    return error == EFBIG ? "lift the limit on file size with `ulimit -f unlimited`" : otherwise;
}

void flush_standard_output(void) {
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(EXIT_SYSTEM, "cannot write to standard output: %s; %s", strerror(errno),
             write_remedy(errno, "check where it leads"));
}

char *join_texts(char *start, const char *between, char *end) {
    char *text = format_text("%s%s%s", start, *start ? between : "", end);
    free(start);
    free(end);
    return text;
}
