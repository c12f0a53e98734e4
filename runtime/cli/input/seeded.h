/* Inputs for a run that was given none, the same on every machine. */
#ifndef INGOT_SEEDED_H
#define INGOT_SEEDED_H

#include "cli/inference.h"
#include "cli/input/frames.h"
#include "marks.h"
#include "model.h"

/* Integers are 0, a valid index. Booleans are random, and floats have 1/16 <= |x| < 1. */
INTERNAL void seed_input(const ModelTensor *tensor, void *data, size_t seed);

/* A size of 0 by 0 stands for the usual one. */
INTERNAL Frame seeded_frame(FrameSize size);

/* All but a frame. */
INTERNAL void seed_inputs(const Inference *inference);

#endif
