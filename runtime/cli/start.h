/* Makes an inference ready as the command line asks: its sizes, inputs, states, seed and threads. */
#ifndef INGOT_START_H
#define INGOT_START_H

#include "cli/inference.h"
#include "cli/options.h"
#include "marks.h"
#include "model.h"

/* Exits with a message on a bad file. */
INTERNAL Inference start_inference(const Model *model, const Options *options);

#endif
