/* One call of the model, ready to be repeated. */
#ifndef INGOT_INFERENCE_H
#define INGOT_INFERENCE_H

#include "message.h"
#include "model.h"

typedef struct {
    const Model *model;
    void **inputs, **outputs;
    ModelHooks hooks;
    size_t threads;
} Inference;

static void infer(const Inference *inference) {
    const char *problem =
        inference->model->run((const void *const *)inference->inputs, inference->outputs, &inference->hooks);
    if (!problem) return;
    if (problem == inference->model->wrong_weights) fail(EXIT_SYSTEM, "%s; build it again", problem);
    fail(EXIT_BAD_INPUT, "%s; check the inputs' values", problem);
}

#endif
