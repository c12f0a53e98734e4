/* What a convolution's weights look like. gen/host/meta/filters.lua describes the call. */
#include "gen/host/buffer.h"
#include "gen/host/modules.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

static float weight_at(const unsigned char *weights, lua_Integer place) {
    float weight;
    memcpy(&weight, weights + place * (lua_Integer)sizeof weight, sizeof weight);
    return weight;
}

/* Compares bits, so that NaN is the largest. */
static float largest_size(const unsigned char *weights, lua_Integer count) {
    int32_t largest = 0;
    for (lua_Integer place = 0; place < count; place++) {
        int32_t bits;
        memcpy(&bits, weights + place * (lua_Integer)sizeof bits, sizeof bits);
        bits &= INT32_MAX;
        largest = bits > largest ? bits : largest;
    }
    return weight_at((const unsigned char *)&largest, 0);
}

static bool has_one_sign(const unsigned char *weights, lua_Integer count) {
    bool has_positive = false, has_negative = false;
    for (lua_Integer place = 0; place < count && !(has_positive && has_negative); place++) {
        has_positive |= weight_at(weights, place) > 0;
        has_negative |= weight_at(weights, place) < 0;
    }
    return !(has_positive && has_negative);
}

static bool is_whole_numbers(const unsigned char *weights, lua_Integer count, float largest, int bits) {
    int exponent = 0;
    frexpf(largest, &exponent);
    const double scale = ldexp(1, bits - exponent);
    for (lua_Integer place = 0; place < count; place++) {
        const double steps = weight_at(weights, place) * scale;
        if (steps != floor(steps)) return false;
    }
    return true;
}

static bool has_idle_tap(const unsigned char *weights, lua_Integer count, lua_Integer taps) {
    for (lua_Integer tap = 0; tap < taps; tap++) {
        lua_Integer place = tap;
        while (place < count && weight_at(weights, place) == 0) place += taps;
        if (place >= count) return true;
    }
    return false;
}

static int survey(lua_State *lua) {
    const Buffer *buffer = buffer_check(lua, 1);
    const lua_Integer filters = luaL_checkinteger(lua, 2), taps = luaL_checkinteger(lua, 3);
    const int bits = (int)luaL_checkinteger(lua, 4);
    const lua_Integer count = (lua_Integer)(buffer->size / sizeof(float));
    check_argument(lua, filters > 0 && count % filters == 0, 2, "does not divide the weights");
    check_argument(lua, taps > 0, 3, "not a count");
    const lua_Integer depth = count / filters;
    lua_createtable(lua, 0, 0);
    for (lua_Integer filter = 0; filter < filters; filter++) {
        const unsigned char *weights = buffer->data + filter * depth * (lua_Integer)sizeof(float);
        const float largest = largest_size(weights, depth);
        lua_createtable(lua, 0, 2);
        lua_pushnumber(lua, largest);
        lua_setfield(lua, -2, "largest");
        lua_pushboolean(lua, has_one_sign(weights, depth) || is_whole_numbers(weights, depth, largest, bits));
        lua_setfield(lua, -2, "is_regular");
        lua_seti(lua, -2, filter + 1);
    }
    lua_pushboolean(lua, has_idle_tap(buffer->data, count, taps));
    return 2;
}

static int channel_peaks(lua_State *lua) {
    const Buffer *buffer = buffer_check(lua, 1);
    const lua_Integer channels = luaL_checkinteger(lua, 2),
                      count = (lua_Integer)(buffer->size / sizeof(float));
    check_argument(lua, channels > 0 && count % channels == 0, 2, "does not divide the weights");
    const unsigned char *weights = buffer->data;
    float *restrict peaks = lua_newuserdatauv(lua, (size_t)channels * sizeof(float), 0);
    memset(peaks, 0, (size_t)channels * sizeof(float));
    for (lua_Integer first = 0; first < count; first += channels)
        for (lua_Integer channel = 0; channel < channels; channel++) {
            const float size = fabsf(weight_at(weights, first + channel));
            peaks[channel] = size > peaks[channel] ? size : peaks[channel];
        }
    lua_createtable(lua, 0, 0);
    for (lua_Integer channel = 0; channel < channels; channel++) {
        lua_pushnumber(lua, peaks[channel]);
        lua_seti(lua, -2, channel + 1);
    }
    return 1;
}

static int squares(lua_State *lua) {
    const Buffer *buffer = buffer_check(lua, 1);
    const lua_Integer columns = luaL_checkinteger(lua, 2),
                      count = (lua_Integer)(buffer->size / sizeof(float));
    check_argument(lua, columns > 0 && count % columns == 0, 2, "does not divide the weights");
    const lua_Integer rows = count / columns;
    double *restrict halves = lua_newuserdatauv(lua, 2 * (size_t)columns * sizeof(double), 0);
    memset(halves, 0, 2 * (size_t)columns * sizeof(double));
    lua_Integer most_zeros = 0;
    lua_createtable(lua, 0, 0);
    for (lua_Integer row = 0; row < rows; row++) {
        double sum = 0;
        lua_Integer zeros = 0;
        for (lua_Integer column = 0; column < columns; column++) {
            const double weight = weight_at(buffer->data, row * columns + column);
            sum += weight * weight;
            zeros += weight == 0;
            halves[(row < rows / 2 ? 0 : columns) + column] += weight * weight;
        }
        if (zeros < columns && zeros > most_zeros) most_zeros = zeros;
        lua_pushnumber(lua, sum);
        lua_seti(lua, -2, row + 1);
    }
    lua_createtable(lua, 0, 0);
    for (lua_Integer place = 0; place < 2 * columns; place++) {
        lua_pushnumber(lua, halves[place]);
        lua_seti(lua, -2, place + 1);
    }
    lua_pushinteger(lua, most_zeros);
    return 3;
}

static int largest_sum(lua_State *lua) {
    const Buffer *buffer = buffer_check(lua, 1);
    const lua_Integer depth = luaL_checkinteger(lua, 2), zero = luaL_checkinteger(lua, 3);
    const lua_Integer count = (lua_Integer)buffer->size;
    check_argument(lua, depth > 0 && count % depth == 0, 2, "does not divide the weights");
    check_argument(lua, zero >= 0 && zero <= UINT8_MAX, 3, "not a byte");
    const int8_t *weights = (const int8_t *)buffer->data;
    lua_Integer largest = 0;
    for (lua_Integer first = 0; first < count; first += depth) {
        lua_Integer positive = 0, total = 0;
        for (lua_Integer place = first; place < first + depth; place++) {
            positive += weights[place] > 0 ? weights[place] : 0;
            total += weights[place];
        }
        const lua_Integer highest = UINT8_MAX * positive - zero * total;
        const lua_Integer lowest = UINT8_MAX * (total - positive) - zero * total;
        largest = highest > largest ? highest : largest;
        largest = -lowest > largest ? -lowest : largest;
    }
    lua_pushinteger(lua, largest);
    return 1;
}

int luaopen_host_filters(lua_State *lua) {
    static const luaL_Reg functions[] = {{"survey", survey},
                                         {"channel_peaks", channel_peaks},
                                         {"squares", squares},
                                         {"largest_sum", largest_sum},
                                         {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
