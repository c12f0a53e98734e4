/* Chooses the gear and the sizes of a run. Those are the sizes of the model's signatures, for free(). */
#ifndef INGOT_SIZES_H
#define INGOT_SIZES_H

#include "cli/input/files.h"
#include "marks.h"
#include "model.h"

/* How many of the sizes --dims gives: all but a frame's. */
INTERNAL size_t dims_count(const Model *model);

/* Such as "8,512", for free(). */
INTERNAL char *format_dims(const Model *model, const size_t *sizes);

/* The same for the sizes that choose a gear. */
INTERNAL char *format_gear(const Model *model, const IngotSignature *gear);

/* Such as "batch=1..8, length=1..512", for free(). */
INTERNAL char *list_ranges(const Model *model);

/* What --dims takes, for a message that ends the program. */
INTERNAL char *dims_choices(const Model *model);

INTERNAL size_t *largest_sizes(const IngotSignature *signature);

/* Exits with a message unless the build takes them. */
INTERNAL size_t *parse_dims(const char *text, const Model *model);

/* NULL unless the sizes start with those of a gear, or the model has none. */
INTERNAL const IngotSignature *signature_for(const Model *model, const size_t *sizes);

/* Exits with a message unless the files agree on sizes that the build takes, and with any --dims.
 * There is a file for each input, but that of a frame has no path. */
INTERNAL size_t *sizes_for_files(const InputFile *files, const size_t *dims, const Model *model);

#endif
