/* The orientation that a camera notes in an image's EXIF data. */
#include "formats/exif.h"
#include <string.h>

static size_t tiff_number(const uint8_t *tiff, size_t at, size_t bytes) {
    size_t number = 0;
    for (size_t byte = 0; byte < bytes; byte++)
        number = number << 8 | tiff[at + (tiff[0] == 'M' ? byte : bytes - 1 - byte)];
    return number;
}

Orientation read_orientation(const uint8_t *tiff, size_t size) {
    enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, VALUE_AT = 8, ORIENTATION_TAG = 0x112 };
    static const Orientation by_value[] = {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0},
                                           {0, 0, 1}, {0, 1, 1}, {1, 1, 1}, {1, 0, 1}};
    if (size < HEADER_BYTES) return by_value[0];
    const size_t directory = tiff_number(tiff, 4, 4);
    if (directory > size - 2) return by_value[0];
    size_t at = directory + 2;
    for (size_t left = tiff_number(tiff, directory, 2); left && at + ENTRY_BYTES <= size;
         left--, at += ENTRY_BYTES) {
        const size_t value = tiff_number(tiff, at + VALUE_AT, 2);
        if (tiff_number(tiff, at, 2) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return by_value[value - 1];
    }
    return by_value[0];
}

void place_row(const uint8_t *row, size_t index, Orientation turn, uint8_t *upright, size_t width,
               size_t height) {
    const size_t columns = turn.transposes ? height : width, rows = turn.transposes ? width : height;
    const size_t y = turn.mirrors_rows ? rows - 1 - index : index;
    for (size_t column = 0; column < columns; column++) {
        const size_t x = turn.mirrors_columns ? columns - 1 - column : column;
        memcpy(upright + 3 * (turn.transposes ? x * width + y : y * width + x), row + 3 * column, 3);
    }
}
