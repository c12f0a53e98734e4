/* The monotonic clock. */
#ifndef INGOT_CLOCK_H
#define INGOT_CLOCK_H

#include "marks.h"
#include <stdint.h>

INTERNAL int64_t now_ns(void);

#endif
