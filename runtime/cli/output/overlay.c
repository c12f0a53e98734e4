/* Draws a class map over its frame. */
#include "posix.h"
#include "cli/output/overlay.h"
#include "cli/message.h"

/* As the model's own scaling does, so that the picture agrees with the mask. */
HOT static size_t nearest_place(size_t place, size_t resized, size_t size) {
    const size_t nearest = (size_t)((double)place * (1 / ((double)resized / (double)size)));
    return nearest < size ? nearest : size - 1;
}

HOT static uint8_t blend(uint8_t under, uint8_t over, uint8_t opacity) {
    return (uint8_t)((under * (256 - opacity) + over * opacity) >> 8);
}

HOT Frame draw_overlay(const Model *model, const Frame *frame, const uint8_t *class_map) {
    const size_t rows = model->outputs[0].shape[0], columns = model->outputs[0].shape[1];
    const Frame overlay = {allocate(frame->width * frame->height, 3), frame->width, frame->height};
    const uint8_t *from = frame->pixels;
    uint8_t *to = overlay.pixels;
    for (size_t y = 0; y < frame->height; y++) {
        const uint8_t *classes = class_map + nearest_place(y, frame->height, rows) * columns;
        for (size_t x = 0; x < frame->width; x++) {
            const Colour colour = model->image->colours[classes[nearest_place(x, frame->width, columns)]];
            *to++ = blend(*from++, colour.red, colour.opacity);
            *to++ = blend(*from++, colour.green, colour.opacity);
            *to++ = blend(*from++, colour.blue, colour.opacity);
        }
    }
    return overlay;
}
