/* A file that is being written. */
#include "system.h"
#include "cli/output/draft.h"
#include <errno.h>

int open_draft(Draft *draft, const char *folder, bool may_stay_open) {
    draft->file = may_stay_open ? open_nameless(folder) : NULL;
    draft->is_nameless = draft->file != NULL;
    if (!draft->file) draft->file = open_file(draft->path, "wb");
    return draft->file ? 0 : errno;
}

int close_draft(Draft *draft) {
    FILE *file = draft->file;
    draft->file = NULL;
    return file && fclose(file) != 0 ? errno : 0;
}

int name_draft(Draft *draft) {
    if (!draft->is_nameless) return 0;
    const int error = name_file(draft->file, draft->path);
    return error ? error : close_draft(draft);
}
