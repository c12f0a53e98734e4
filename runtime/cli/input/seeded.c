/* Inputs for a run that was given none, the same on every machine. */
#include "system.h"
#include "cli/input/seeded.h"
#include "cli/tensor.h"
#include <string.h>

enum { SEEDED_WIDTH = 1280, SEEDED_HEIGHT = 720 };

/* Built from its fields, so that one routine serves every width. */
HOT static uint64_t random_float_bits(const Dtype *dtype, uint64_t random) {
    int sign_bit = 8 * (int)dtype->size - 1;
    uint64_t bias = (UINT64_C(1) << (sign_bit - dtype->fraction_bits - 1)) - 1;
    uint64_t exponent = bias - 1 - (random >> 61 & 3);
    return random >> 63 << sign_bit | exponent << dtype->fraction_bits |
           random << 3 >> (64 - dtype->fraction_bits);
}

HOT void seed_input(const ModelTensor *tensor, void *data, size_t seed) {
    const Dtype *dtype = dtype_of(tensor);
    uint64_t random = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t offset = 0; offset < tensor->bytes; offset += dtype->size) {
        random = random * UINT64_C(6364136223846793005) + 1;
        uint64_t bits = dtype->kind == 'b' ? random >> 63 : 0;
        if (dtype->fraction_bits) bits = random_float_bits(dtype, random);
        memcpy((unsigned char *)data + offset, &bits, dtype->size);
    }
}

HOT Frame seeded_frame(FrameSize size) {
    const ModelImage *image = running_model->image;
    Frame frame = {.width = size.width, .height = size.height};
    if (!size.width) {
        frame.width = image->max_width < SEEDED_WIDTH ? image->max_width : SEEDED_WIDTH;
        frame.height = image->max_height < SEEDED_HEIGHT ? image->max_height : SEEDED_HEIGHT;
    }
    allocate_frame(&frame, "--raw");
    uint64_t random = 1;
    for (size_t index = 0; index < frame_bytes(&frame); index++) {
        random = random * UINT64_C(6364136223846793005) + 1;
        frame.pixels[index] = (uint8_t)(random >> 56);
    }
    return frame;
}

void seed_inputs(const Inference *inference) {
    for (size_t index = inference->model->image ? 1 : 0; index < inference->model->input_count; index++) {
        const ModelTensor tensor = input_tensor(inference, index);
        seed_input(&tensor, inference->inputs[index].data, index);
        /* A mask over the state's rows must keep some. Its room is for the longest state. */
        const IngotTensorInfo *info = &inference->signature->inputs[index];
        if (!inference->model->held_count || dtype_of(&tensor)->kind != 'i' || !has_axis(info, INGOT_DERIVED))
            continue;
        for (size_t offset = 0; offset < info->most_bytes; offset += info->element_bytes)
            memcpy((unsigned char *)inference->inputs[index].data + offset, &(uint64_t){1},
                   info->element_bytes);
    }
}
