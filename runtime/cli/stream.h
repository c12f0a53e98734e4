/* --stream: runs the frames on standard input in order, and writes each result to standard output. */
#ifndef INGOT_STREAM_H
#define INGOT_STREAM_H

#include "cli/inference.h"
#include "cli/options.h"
#include "marks.h"

INTERNAL void run_stream(const Inference *inference, const Options *options);

#endif
