/* Matrix products of constants. gen/host/meta/product.lua describes the call. */
#include "gen/host/buffer.h"
#include "gen/host/modules.h"

#include <math.h>
#include <string.h>

enum { ROWS = 6, COLUMNS = 16, DEPTH = 256 };

typedef struct {
    unsigned char *first;
    lua_Integer row_bytes, column_bytes;
} Matrix;

static Matrix check_matrix(lua_State *lua, int index, lua_Integer rows, lua_Integer columns) {
    lua_getfield(lua, index, "buffer");
    lua_getfield(lua, index, "offset");
    lua_getfield(lua, index, "strides");
    lua_geti(lua, -1, 1);
    lua_geti(lua, -2, 2);
    const Buffer *buffer = buffer_check(lua, -5);
    const lua_Integer offset = luaL_checkinteger(lua, -4), bytes = sizeof(float);
    const lua_Integer row_stride = luaL_checkinteger(lua, -2), column_stride = luaL_checkinteger(lua, -1);
    for (int corner = 0; corner < 4; corner++) {
        const lua_Integer place =
            offset + corner / 2 * (rows - 1) * row_stride + corner % 2 * (columns - 1) * column_stride;
        check_argument(lua, place >= 0 && place < (lua_Integer)buffer->size / bytes, index, "out of range");
    }
    return (Matrix){buffer->data + offset * bytes, row_stride * bytes, column_stride * bytes};
}

static unsigned char *element(Matrix matrix, lua_Integer row, lua_Integer column) {
    return matrix.first + row * matrix.row_bytes + column * matrix.column_bytes;
}

static lua_Integer least(lua_Integer a, lua_Integer b) { return a < b ? a : b; }

/* fmaf has one result, so the clones differ only in speed. */
#ifdef __x86_64__
__attribute__((target_clones("fma", "default")))
#endif
static void
multiply_tile(float sums[ROWS][COLUMNS], const Matrix *left, lua_Integer rows, const float *panel,
              lua_Integer depth) {
    float tile[ROWS][COLUMNS];
    memcpy(tile, sums, sizeof tile);
    for (lua_Integer k = 0; k < depth; k++) {
#pragma GCC unroll 6
        for (int row = 0; row < ROWS; row++) {
            float factor;
            memcpy(&factor, element(*left, least(row, rows - 1), k), sizeof factor);
#pragma GCC unroll 2
            for (int column = 0; column < COLUMNS; column++)
                tile[row][column] = fmaf(factor, panel[k * COLUMNS + column], tile[row][column]);
        }
    }
    memcpy(sums, tile, sizeof tile);
}

static void multiply_panel(Matrix sums, Matrix left, Matrix right, lua_Integer rows, lua_Integer depth,
                           lua_Integer columns) {
    float panel[DEPTH * COLUMNS] = {0}, tile[ROWS][COLUMNS] = {{0}};
    for (lua_Integer k = 0; k < depth; k++)
        for (lua_Integer column = 0; column < columns; column++)
            memcpy(&panel[k * COLUMNS + column], element(right, k, column), sizeof(float));
    for (lua_Integer top = 0; top < rows; top += ROWS) {
        const lua_Integer height = least(ROWS, rows - top);
        const Matrix part = {element(left, top, 0), left.row_bytes, left.column_bytes};
        for (lua_Integer row = 0; row < height; row++)
            for (lua_Integer column = 0; column < columns; column++)
                memcpy(&tile[row][column], element(sums, top + row, column), sizeof(float));
        multiply_tile(tile, &part, height, panel, depth);
        for (lua_Integer row = 0; row < height; row++)
            for (lua_Integer column = 0; column < columns; column++)
                memcpy(element(sums, top + row, column), &tile[row][column], sizeof(float));
    }
}

static Matrix from(Matrix matrix, lua_Integer row, lua_Integer column) {
    return (Matrix){element(matrix, row, column), matrix.row_bytes, matrix.column_bytes};
}

static int add_product(lua_State *lua) {
    const lua_Integer rows = luaL_checkinteger(lua, 4), depth = luaL_checkinteger(lua, 5);
    const lua_Integer columns = luaL_checkinteger(lua, 6);
    if (rows <= 0 || depth <= 0 || columns <= 0) return 0;
    luaL_checkstack(lua, 16, NULL);
    const Matrix sums = check_matrix(lua, 1, rows, columns), left = check_matrix(lua, 2, rows, depth);
    const Matrix right = check_matrix(lua, 3, depth, columns);
    for (lua_Integer k = 0; k < depth; k += DEPTH)
        for (lua_Integer column = 0; column < columns; column += COLUMNS)
            multiply_panel(from(sums, 0, column), from(left, 0, k), from(right, k, column), rows,
                           least(DEPTH, depth - k), least(COLUMNS, columns - column));
    return 0;
}

int luaopen_host_product(lua_State *lua) {
    static const luaL_Reg functions[] = {{"add", add_product}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
