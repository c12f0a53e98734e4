/* One call of the model, with its memory and its threads, ready to be repeated. */
#ifndef INGOT_INFERENCE_H
#define INGOT_INFERENCE_H

#include "marks.h"
#include "model.h"

typedef struct {
    const Model *model;
    const IngotSignature *signature;
    size_t *sizes;
    IngotTensor *inputs, *outputs;
    ModelHooks hooks;
    size_t threads;
} Inference;

/* One for each CPU that this process may use, as far as the build allows. */
INTERNAL size_t usual_threads(const Model *model);

/* Comes before the states and the next. */
INTERNAL void allocate_workspace(const Model *model);

/* With room for the inputs and the outputs, and as yet no threads. It takes over the sizes, and any frame,
 * whose sides it adds to them. */
INTERNAL Inference open_inference(const Model *model, size_t *sizes, Frame frame);

/* Gives the inputs and the outputs the shapes that go with the state's lengths, which each run may change. */
INTERNAL void follow_state(const Inference *inference);

/* Cuts the state back to the lengths that the inputs are for, so that a run can be repeated. */
INTERNAL void rewind_state(const Inference *inference);

INTERNAL ModelTensor input_tensor(const Inference *inference, size_t index);

/* As the last successful run gave it. */
INTERNAL ModelTensor output_tensor(const Inference *inference, size_t index);

INTERNAL void start_threads(Inference *inference, size_t threads);

INTERNAL void close_inference(Inference *inference);

/* Exits with a message if the sizes are in their ranges, but a node cannot take them. */
INTERNAL void refuse_unsuited_sizes(const Inference *inference);

/* Returns NULL, or what went wrong. */
INTERNAL const char *try_inference(const Inference *inference);

/* Exits with a message on a failure. */
INTERNAL void infer(const Inference *inference);

#endif
