/* The model's states, whose shapes may change from run to run. */
#ifndef INGOT_STATE_H
#define INGOT_STATE_H

#include "cli/options.h"
#include "marks.h"
#include "model.h"

/* A copy of one state as the next run will read it. The caller frees its data. */
INTERNAL IngotTensor copy_of_state(const Model *model, size_t index);

INTERNAL ModelTensor state_tensor(const Model *model, size_t index, const IngotTensor *copy);

/* Sets the states from their files and --state_length, or exits with a message. */
INTERNAL void start_states(const Model *model, const Options *options);

/* Exits with a message if a length is above its range. */
INTERNAL void refuse_full_state(const Model *model);

/* Fills in the last of a signature's sizes, which the state holds. A full state gives their bounds. */
INTERNAL void take_lengths(const Model *model, size_t *sizes);

#endif
