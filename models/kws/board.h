/* What the firmware needs of its board. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

/* Gives `count` samples of the recording from `first` on, with zeros beyond its end. */
void board_listen(int16_t *samples, size_t first, size_t count);
void board_print(const char *text);

#endif
