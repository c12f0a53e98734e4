/* One element at a time: the core's primitives and conversions, with the results that generated C has. */
#ifndef INGOT_EVALUATE_SCALAR_H
#define INGOT_EVALUATE_SCALAR_H

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { KIND_BOOL, KIND_INT, KIND_UINT, KIND_FLOAT } ScalarKind;

typedef struct {
    const char *name;
    ScalarKind kind;
    size_t bytes;
    /* A narrow float's conversions, from its prelude. NULL for C's own types. */
    float (*widen)(uint64_t bits);
    uint64_t (*narrow)(float x);
    float (*round)(float x);
} ScalarType;

/* Ends in NULL, and is in the order of the numbers that scalar_apply takes. */
extern const char *const scalar_primitive_names[];

/* Every float is held as a double, and every integer extended to 64 bits. */
typedef union {
    double real;
    int64_t integer;
    uint64_t natural;
} Scalar;

static inline bool is_float(const ScalarType *type) { return type->kind == KIND_FLOAT; }
static inline bool is_float32(const ScalarType *type) { return is_float(type) && type->bytes == 4; }
static inline bool is_float64(const ScalarType *type) { return is_float(type) && type->bytes == 8; }

/* The type whose name is at `index`, or else is `otherwise`. */
const ScalarType *scalar_check_type(lua_State *lua, int index, const char *otherwise);

Scalar scalar_load(const ScalarType *type, const unsigned char *from);
void scalar_store(const ScalarType *type, unsigned char *to, Scalar value);
Scalar scalar_cast(const ScalarType *from, const ScalarType *to, Scalar value);

/* `type` is that of the last operand. An index out of range sets *status. */
Scalar scalar_apply(int primitive, const ScalarType *type, Scalar a, Scalar b, Scalar c, int *status);

#endif
