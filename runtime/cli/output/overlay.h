/* Draws a class map over its frame. */
#ifndef INGOT_OVERLAY_H
#define INGOT_OVERLAY_H

#include "marks.h"
#include "model.h"

/* Its pixels are for free(). */
INTERNAL Frame draw_overlay(const Model *model, const IngotTensor *frame, const IngotTensor *class_map);

#endif
