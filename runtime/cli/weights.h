/* Gives a model its external weights, from their file. */
#ifndef INGOT_WEIGHTS_H
#define INGOT_WEIGHTS_H

#include "marks.h"
#include "model.h"

/* The path is NULL without --weights. The file stays mapped. Exits with a message if it does not suit. */
INTERNAL void load_weights(const Model *model, const char *path);

#endif
