/* Draws a class map over its frame. */
#include "system.h"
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

HOT Frame draw_overlay(const Model *model, const IngotTensor *frame, const IngotTensor *class_map) {
    const size_t rows = class_map->shape[0], columns = class_map->shape[1];
    const Frame overlay = {allocate(frame->bytes, 1), frame->shape[1], frame->shape[0]};
    const uint8_t *from = frame->data, *map = class_map->data;
    uint8_t *to = overlay.pixels;
    for (size_t y = 0; y < overlay.height; y++) {
        const uint8_t *classes = map + nearest_place(y, overlay.height, rows) * columns;
        for (size_t x = 0; x < overlay.width; x++) {
            const Colour colour = model->image->colours[classes[nearest_place(x, overlay.width, columns)]];
            *to++ = blend(*from++, colour.red, colour.opacity);
            *to++ = blend(*from++, colour.green, colour.opacity);
            *to++ = blend(*from++, colour.blue, colour.opacity);
        }
    }
    return overlay;
}
