/* Fills an image model's frame from a file. */
#ifndef INGOT_FRAMES_H
#define INGOT_FRAMES_H

#include "marks.h"
#include "model.h"

typedef struct {
    size_t width, height;
} FrameSize;

INTERNAL const char *frame_formats(const ModelImage *image);

INTERNAL size_t frame_bytes(const Frame *frame);

INTERNAL void check_frame_size(const char *place, FrameSize size);

INTERNAL void allocate_frame(Frame *frame, const char *place);

/* Exits with a message unless the file holds a frame that the model takes. Its content tells its format. */
INTERNAL void read_frame(const char *path, FrameSize raw, Frame *frame);

#endif
