/* Puts a run's results into a folder, in place of an earlier run's and of nothing else. */
#ifndef INGOT_FOLDER_H
#define INGOT_FOLDER_H

#include "cli/inference.h"
#include "marks.h"

/* Creates the folder and its parents. Exits on a failure, which leaves the earlier files as they were. */
INTERNAL void write_outputs(const char *folder, const Inference *inference, const char **inputs);

#endif
