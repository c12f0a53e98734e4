/* The files of one run: the outputs and the states as .npy, and a class map also as a picture. Each has a
 * mark, by which a later run tells it from a user's file of the same name. */
#ifndef INGOT_RESULTS_H
#define INGOT_RESULTS_H

#include "cli/inference.h"
#include "marks.h"
#include "model.h"
#include <stdio.h>

#define OVERLAY_NAME "overlay.png"

/* An index counts the outputs, then the states, then the overlay. */
INTERNAL size_t result_count(const Model *model);

/* For free(). */
INTERNAL char *result_name(const Model *model, size_t index);

/* Returns 0 or an errno. */
INTERNAL int write_result(FILE *file, size_t index, const Inference *inference);

INTERNAL bool has_mark(const char *path, bool is_picture);

#endif
