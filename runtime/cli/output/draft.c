/* A file that is being written. */
#include "posix.h"
#include "cli/output/draft.h"
#include "cli/message.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int open_draft(Draft *draft, const char *folder, bool may_stay_open) {
    int descriptor = -1;
#ifdef O_TMPFILE
    if (may_stay_open && access("/proc/self/fd", F_OK) == 0)
        descriptor = open(folder, O_TMPFILE | O_WRONLY, 0666);
#else
    (void)folder, (void)may_stay_open;
#endif
    draft->is_nameless = descriptor >= 0;
    draft->file = draft->is_nameless ? fdopen(descriptor, "wb") : fopen(draft->path, "wb");
    return draft->file ? 0 : errno;
}

int close_draft(Draft *draft) {
    FILE *file = draft->file;
    draft->file = NULL;
    return file && fclose(file) != 0 ? errno : 0;
}

int name_draft(Draft *draft) {
    if (!draft->is_nameless) return 0;
    char *handle = format_text("/proc/self/fd/%d", fileno(draft->file));
    const int error = linkat(AT_FDCWD, handle, AT_FDCWD, draft->path, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
    free(handle);
    return error ? error : close_draft(draft);
}
