/* Quantises weights to few levels. gen/host/meta/rounding.lua describes the calls. */
#include "gen/host/buffer.h"
#include "gen/host/modules.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { BLOCK = 32, SIDE_BY_SIDE = 4, TRIALS_EACH_WAY = 4, SWEEPS = 2 };

typedef struct {
    float *weights, *steps; /* for each position, the weight and its block's scale */
    float *tap_errors;      /* for each channel, the sum of its errors */
    int8_t *levels;
    lua_Integer depth, channels;
    float top; /* levels go from -top to top - 1 */
} Line;

static float nearest_level(float x, float top) {
    const float whole = 0x1.8p23f;
    x = x > -top ? x : -top;
    x = x < top - 1 ? x : top - 1;
    return (x + whole) - whole;
}

/* The weight of the largest size gets the lowest level, or about that: the trial with the least squared error
   wins. The scale has the sign that this needs. */
static float best_scale(const float weights[BLOCK], float top) {
    float peak = 0, best_fit = 0, best = 0;
    for (int k = 0; k < BLOCK; k++) peak = fabsf(weights[k]) > fabsf(peak) ? weights[k] : peak;
    if (fabsf(peak) < 0x1p-100f) return 0;
    const float inverse = -1 / peak;
    for (int trial = -TRIALS_EACH_WAY; trial <= TRIALS_EACH_WAY; trial++) {
        const float reach = top + 0.225f * (float)trial;
        float products[SIDE_BY_SIDE] = {0}, squares[SIDE_BY_SIDE] = {0};
        for (int k = 0; k < BLOCK; k += SIDE_BY_SIDE)
            for (int lane = 0; lane < SIDE_BY_SIDE; lane++) {
                const float share = weights[k + lane] * inverse, level = nearest_level(share * reach, top);
                products[lane] += share * level;
                squares[lane] += level * level;
            }
        const double product = (double)products[0] + products[1] + products[2] + products[3];
        const double scale = product / ((double)squares[0] + squares[1] + squares[2] + squares[3]);
        if (product * scale > best_fit) {
            best_fit = (float)(product * scale);
            best = (float)(scale * -peak);
        }
    }
    return best;
}

/* Gives each block its scale, rounded to bfloat16. */
static void choose_scales(const Line *line, unsigned char *scales) {
    for (lua_Integer first = 0; first < line->depth; first += BLOCK, scales += sizeof(uint16_t)) {
        float scale = best_scale(line->weights + first, line->top);
        uint32_t bits;
        memcpy(&bits, &scale, sizeof bits);
        bits = (bits + 0x8000) & 0xffff0000;
        const uint16_t high = (uint16_t)(bits >> 16);
        memcpy(scales, &high, sizeof high);
        memcpy(&scale, &bits, sizeof scale);
        for (int k = 0; k < BLOCK; k++) line->steps[first + k] = scale;
    }
}

/* Neighbouring pixels are alike, and activations often have a mean. So errors hurt less if they cancel among
   a channel's taps, and along the whole line. After plain rounding, each sweep gives those sums more weight.
 */
static void choose_levels(const Line *line) {
    float total = 0;
    memset(line->tap_errors, 0, (size_t)line->channels * sizeof(float));
    for (int sweep = 0; sweep <= SWEEPS; sweep++) {
        const float strength = (float)(sweep * sweep) / (SWEEPS * SWEEPS);
        const float of_taps = line->channels < line->depth ? strength : 0, of_line = 0.05f * strength;
        const float share = 1 / (1 + of_taps + of_line);
        for (lua_Integer tap = 0; tap < line->depth; tap += line->channels)
            for (lua_Integer channel = 0; channel < line->channels; channel++) {
                const lua_Integer k = tap + channel;
                const float weight = line->weights[k], step = line->steps[k], old = line->levels[k];
                if (step == 0) continue;
                const float error = sweep > 0 ? old * step - weight : 0;
                const float others =
                    of_taps * (line->tap_errors[channel] - error) + of_line * (total - error);
                const float level = nearest_level((weight - others * share) / step, line->top);
                if (sweep > 0 && level == old) continue;
                line->tap_errors[channel] += level * step - weight - error;
                total += level * step - weight - error;
                line->levels[k] = (int8_t)level;
            }
    }
}

static int in_blocks(lua_State *lua) {
    const Buffer *weights = buffer_check(lua, 1);
    const lua_Integer depth = luaL_checkinteger(lua, 2), channels = luaL_checkinteger(lua, 3);
    const lua_Integer bits = luaL_checkinteger(lua, 4), count = (lua_Integer)(weights->size / sizeof(float));
    check_argument(lua, depth > 0 && count % depth == 0, 2, "does not divide the weights");
    check_argument(lua, channels > 0 && depth % channels == 0, 3, "does not divide the depth");
    check_argument(lua, bits >= 2 && bits <= 8, 4, "not from 2 to 8");
    const lua_Integer lines = count / depth, blocks = (depth + BLOCK - 1) / BLOCK, room = blocks * BLOCK;
    float *scratch = lua_newuserdatauv(lua, 3 * (size_t)room * sizeof(float), 0);
    memset(scratch, 0, (size_t)room * sizeof(float));
    Line line = {scratch, scratch + room, scratch + 2 * room,      NULL,
                 depth,   channels,       (float)(1 << (bits - 1))};
    unsigned char *levels = buffer_push(lua, (size_t)count)->data;
    unsigned char *scales = buffer_push(lua, (size_t)(lines * blocks) * sizeof(uint16_t))->data;
    for (lua_Integer place = 0; place < lines; place++) {
        memcpy(line.weights, weights->data + (size_t)(place * depth) * sizeof(float),
               (size_t)depth * sizeof(float));
        line.levels = (int8_t *)levels + place * depth;
        choose_scales(&line, scales + (size_t)(place * blocks) * sizeof(uint16_t));
        choose_levels(&line);
    }
    return 2;
}

static float element(const Buffer *floats, lua_Integer place) {
    float value;
    memcpy(&value, floats->data + (size_t)place * sizeof value, sizeof value);
    return value;
}

static int by_lines(lua_State *lua) {
    const Buffer *weights = buffer_check(lua, 1), *floors = buffer_check(lua, 2);
    const Buffer *gains = buffer_check(lua, 3), *means = buffer_check(lua, 4);
    const lua_Integer lines = (lua_Integer)(floors->size / sizeof(float));
    const lua_Integer depth = (lua_Integer)(gains->size / sizeof(float));
    check_argument(lua, depth > 0 && weights->size == (size_t)lines * gains->size, 1, "not [lines, depth]");
    const lua_Integer groups = (lua_Integer)(means->size / gains->size);
    check_argument(lua, groups > 0 && lines % groups == 0, 4, "not [groups, depth]");
    int8_t *levels = (int8_t *)buffer_push(lua, (size_t)(lines * depth))->data;
    unsigned char *scales = buffer_push(lua, floors->size)->data,
                  *shifts = buffer_push(lua, floors->size)->data;
    for (lua_Integer line = 0; line < lines; line++) {
        const lua_Integer first = line * depth, first_mean = line / (lines / groups) * depth;
        float largest = 0;
        for (lua_Integer k = 0; k < depth; k++)
            largest = fmaxf(largest, fabsf(element(weights, first + k) / element(gains, k)));
        const float scale = fmaxf(largest / INT8_MAX, element(floors, line));
        double lost = 0;
        for (lua_Integer k = 0; k < depth; k++) {
            const float weight = element(weights, first + k), gain = element(gains, k);
            const float level = nearest_level(weight / gain / scale, INT8_MAX + 1);
            levels[first + k] = (int8_t)level;
            lost += (double)(weight - level * scale * gain) * element(means, first_mean + k);
        }
        const float shift = (float)lost;
        memcpy(scales + (size_t)line * sizeof scale, &scale, sizeof scale);
        memcpy(shifts + (size_t)line * sizeof shift, &shift, sizeof shift);
    }
    return 3;
}

int luaopen_host_rounding(lua_State *lua) {
    static const luaL_Reg functions[] = {{"in_blocks", in_blocks}, {"by_lines", by_lines}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
