/* The orientation that a camera notes in an image's EXIF data. */
#ifndef INGOT_EXIF_H
#define INGOT_EXIF_H

#include "marks.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From the stored pixels to the upright ones: first the mirrors, then the transposition. */
typedef struct {
    bool mirrors_columns, mirrors_rows, transposes;
} Orientation;

/* The pixels stay as they are stored unless the data has a valid orientation. */
INTERNAL Orientation read_orientation(const uint8_t *tiff, size_t size);

/* Copies one of the stored rows of RGB pixels to its place in the upright image, which is width by height. */
INTERNAL void place_row(const uint8_t *row, size_t index, Orientation turn, uint8_t *upright, size_t width,
                        size_t height);

#endif
