/* The runtime's reader of .npy files, without its exits. */
#ifndef INGOT_FUZZ_RUNTIME_NPY_H
#define INGOT_FUZZ_RUNTIME_NPY_H

#include <stddef.h>

void runtime_npy_read(const char *bytes, size_t size);

#endif
