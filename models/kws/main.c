/* Names the keyword in one second of sound. The model takes ten cepstral coefficients for every 20 ms. */
#include <math.h>

#include "board.h"
#include "kws.h"

enum { RATE = 16000, WINDOW = 480, HOP = 320, POINTS = 512, BANDS = 40 };
enum { FRAMES = kws_INPUT_0_DIM_1, COEFFICIENTS = kws_INPUT_0_DIM_2 };
static const float PI = 3.14159265f, LOWEST_HZ = 20, HIGHEST_HZ = 4000;

static const char *const WORDS[kws_OUTPUT_0_ELEMENTS] = {
    "down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes", "(silence)", "(unknown)"};

static int16_t samples[WINDOW];

static float mel(float hertz) { return 1127 * logf(1 + hertz / 700); }

/* By decimation in frequency, so that the bins end up in bit-reversed order. */
static void transform(float *real, float *imaginary) {
    for (int half = POINTS / 2; half > 0; half /= 2)
        for (int k = 0; k < half; k++) {
            const float angle = -PI * (float)k / (float)half, c = cosf(angle), s = sinf(angle);
            for (int i = k; i < POINTS; i += 2 * half) {
                const float x = real[i] - real[i + half], y = imaginary[i] - imaginary[i + half];
                real[i] += real[i + half];
                imaginary[i] += imaginary[i + half];
                real[i + half] = x * c - y * s;
                imaginary[i + half] = x * s + y * c;
            }
        }
}

static int reversed(int bin) {
    int place = 0;
    for (int bit = 1; bit < POINTS; bit *= 2) place = 2 * place + ((bin & bit) != 0);
    return place;
}

/* From `samples` to the model's levels. */
static void describe_frame(int8_t *levels, float gain) {
    float real[POINTS] = {0}, imaginary[POINTS] = {0}, bands[BANDS + 2] = {0};
    for (int i = 0; i < WINDOW; i++) real[i] = gain * samples[i] * (1 - cosf(2 * PI * (float)i / WINDOW)) / 2;
    transform(real, imaginary);
    /* Each bin lies between the peaks of two triangles. The first and the last are only their neighbours'
     * feet. */
    const float lowest = mel(LOWEST_HZ), step = (mel(HIGHEST_HZ) - lowest) / (BANDS + 1);
    for (int bin = 1; bin * RATE < HIGHEST_HZ * POINTS; bin++) {
        const float place = (mel((float)bin * RATE / POINTS) - lowest) / step, share = place - floorf(place);
        const float size = hypotf(real[reversed(bin)], imaginary[reversed(bin)]);
        bands[(int)place] += (1 - share) * size;
        bands[(int)place + 1] += share * size;
    }
    for (int band = 1; band <= BANDS; band++) bands[band] = logf(bands[band] + 1e-6f);
    for (int k = 0; k < COEFFICIENTS; k++) {
        float sum = 0;
        for (int band = 0; band < BANDS; band++)
            sum += bands[band + 1] * cosf(PI * (float)(k * (2 * band + 1)) / (2 * BANDS));
        const float level = roundf(sum * sqrtf(2.0f / BANDS) / kws_INPUT_0_SCALE) + kws_INPUT_0_ZERO_POINT;
        levels[k] = (int8_t)fminf(fmaxf(level, INT8_MIN), INT8_MAX);
    }
}

int main(void) {
    int peak = 1, best = 0;
    for (size_t first = 0; first < RATE; first += HOP) {
        board_listen(samples, first, HOP);
        for (int i = 0; i < HOP; i++) peak = samples[i] > peak ? samples[i] : peak;
    }
    for (size_t frame = 0; frame < FRAMES; frame++) {
        board_listen(samples, frame * HOP, WINDOW);
        describe_frame(kws_input_0() + frame * COEFFICIENTS, 1 / (float)peak);
    }
    if (kws_invoke() != kws_OK) return 1;
    const int8_t *const scores = kws_output_0();
    for (int word = 1; word < kws_OUTPUT_0_ELEMENTS; word++)
        if (scores[word] > scores[best]) best = word;
    board_print(WORDS[best]);
    board_print("\n");
    return 0;
}
