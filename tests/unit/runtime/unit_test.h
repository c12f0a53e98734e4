/* cmocka, after the headers that it needs. */
#ifndef INGOT_UNIT_TEST_H
#define INGOT_UNIT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>

#undef fail /* the runtime has a function of this name */

#endif
