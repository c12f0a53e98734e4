/* Describes the model and its outputs for people. */
#ifndef INGOT_REPORT_H
#define INGOT_REPORT_H

#include "cli/inference.h"
#include "marks.h"
#include "model.h"
#include <stdio.h>

INTERNAL void print_info(FILE *stream, const Model *model, const size_t *dims, size_t threads);

/* A line for each of a classifier's best classes: its score, its number and its label. */
INTERNAL void print_classes(const Inference *inference);

/* Prints the statistics, first values and largest values of each output on standard output. */
INTERNAL void print_summary(const Inference *inference);

#endif
