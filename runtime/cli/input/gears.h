/* Chooses among the shapes of a build that has several. */
#ifndef INGOT_GEARS_H
#define INGOT_GEARS_H

#include "cli/input/files.h"
#include "marks.h"
#include "model.h"

/* Such as "32 for (1, 32); 64 for (1, 64)", for free(). */
INTERNAL char *list_gears(const Model *model);

INTERNAL const Model *named_gear(const char *sizes, const Model *model);

INTERNAL const ModelTensor *largest_input(const Model *model, size_t index);

/* Exits with a message unless exactly one gear takes these files. */
INTERNAL const Model *gear_for_files(const InputFile *files, const Model *model);

#endif
