/* PNG and JPEG. Only the binding of a model that takes images uses this, so no other needs the libraries. */
#ifndef INGOT_CODECS_H
#define INGOT_CODECS_H

#include "marks.h"
#include "model.h"
#include <stdio.h>

INTERNAL const char *decode_image(FILE *file, const char *path, FrameAllocator allocator, Frame *frame);

INTERNAL bool encode_png(FILE *file, const Frame *frame);

#endif
