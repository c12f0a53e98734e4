/* A file that is being written. Where the system allows, it has no name until it is whole, so that a killed
 * run leaves nothing behind. Each function returns 0 or an errno. */
#ifndef INGOT_DRAFT_H
#define INGOT_DRAFT_H

#include "marks.h"
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    char *path;
    FILE *file;
    bool is_nameless;
} Draft;

/* A nameless draft must stay open until it is named. */
INTERNAL int open_draft(Draft *draft, const char *folder, bool may_stay_open);

INTERNAL int close_draft(Draft *draft);

INTERNAL int name_draft(Draft *draft);

#endif
