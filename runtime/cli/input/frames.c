/* Fills an image model's frame from a file. */
#include "system.h"
#include "cli/input/frames.h"
#include "cli/input/files.h"
#include "cli/message.h"
#include "cli/tensor.h"
#include "formats/npy.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *frame_formats(const ModelImage *image) {
    return image->decode
               ? "a PNG, a JPEG, a uint8 .npy of (height, width, 3), or raw RGB with --raw"
               : "a uint8 .npy of (height, width, 3), or raw RGB with --raw (built with --no_codecs)";
}

size_t frame_bytes(const Frame *frame) { return 3 * frame->width * frame->height; }

void check_frame_size(const char *place, FrameSize size) {
    const ModelImage *image = running_model->image;
    if (!size.width || !size.height)
        fail(EXIT_BAD_INPUT, "%s: the image is %zux%zu; give one that has pixels", place, size.width,
             size.height);
    if (size.width > image->max_width || size.height > image->max_height)
        fail(EXIT_BAD_INPUT,
             "%s: the image is %zux%zu, but this build takes at most %zux%zu; scale it down, or raise "
             "max_width "
             "and max_height in the description and rebuild",
             place, size.width, size.height, image->max_width, image->max_height);
}

void allocate_frame(Frame *frame, const char *place) {
    check_frame_size(place, (FrameSize){frame->width, frame->height});
    frame->pixels = allocate(frame_bytes(frame), 1);
}

static void read_raw_frame(FILE *stream, const char *path, FrameSize size, Frame *frame) {
    *frame = (Frame){.width = size.width, .height = size.height};
    allocate_frame(frame, path);
    if (fread(frame->pixels, 1, frame_bytes(frame), stream) != frame_bytes(frame) || getc(stream) != EOF)
        fail(EXIT_BAD_INPUT,
             "%s: does not have the %zu bytes of one %zux%zu RGB frame; correct --raw, or drop it if the "
             "file has a header",
             path, frame_bytes(frame), size.width, size.height);
}

/* Reads the header first, so that the frame's size is checked before its memory is taken. */
static void read_npy_frame(FILE *stream, const char *path, Frame *frame) {
    InputFile file = {.path = path, .bytes = allocate(NPY_MAX_HEADER_BYTES, 1)};
    file.size = fread(file.bytes, 1, NPY_MAX_HEADER_BYTES, stream);
    if (!has_npy_magic(file.bytes, file.size))
        fail(EXIT_BAD_INPUT, "%s: is %s; give %s", path,
             file.size ? "no image that this build reads" : "empty", frame_formats(running_model->image));
    const NpyHeader header = header_of(&file);
    if (header.kind != 'u' || header.element_size != 1 || header.rank != 3 || header.shape[2] != 3)
        fail(EXIT_BAD_INPUT,
             "%s: holds %s %s, but a frame is uint8 (height, width, 3); save the RGB pixels, not normalised",
             path, header.descr, format_shape(header.rank, header.shape));
    *frame = (Frame){.width = header.shape[1], .height = header.shape[0]};
    allocate_frame(frame, path);

    const size_t limit = NPY_MAX_HEADER_BYTES + frame_bytes(frame) + 1;
    file.bytes = check_allocation(realloc(file.bytes, limit));
    file.size += fread(file.bytes + file.size, 1, limit - file.size, stream);
    const ModelTensor tensor = {input_name(running_model, 0), "uint8", 3, header.shape, frame_bytes(frame)};
    decode_npy(&file, &tensor, frame->pixels);
    free(file.bytes);
}

void read_frame(const char *path, FrameSize raw, Frame *frame) {
    enum { PNG_START = 0x89, JPEG_START = 0xff };
    const ModelImage *image = running_model->image;
    FILE *stream = open_input(path, input_name(running_model, 0));
    const int start = ungetc(getc(stream), stream);
    if (ferror(stream))
        fail(errno == EISDIR ? EXIT_BAD_INPUT : EXIT_SYSTEM, "%s: %s; give a readable image", path,
             strerror(errno));
    if (raw.width) {
        read_raw_frame(stream, path, raw, frame);
    } else if (image->decode && (start == PNG_START || start == JPEG_START)) {
        const char *problem = image->decode(stream, path, allocate_frame, frame);
        if (problem) fail(EXIT_BAD_INPUT, "%s: %s", path, problem);
    } else {
        read_npy_frame(stream, path, frame);
    }
    fclose(stream);
}
