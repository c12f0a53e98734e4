// llama.cpp as a player of decoders.py, with the turns of decoder_players.py and llama-bench's settings.
//
// usage: llama_player quantise FLOATS.gguf Q4_0.gguf
//        llama_player play Q4_0.gguf THREADS BOUND PROMPT_LENGTH TOKEN... --turns
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <llama.h>
#include <string>
#include <vector>

static const int PROMPTS = 3;

static double run(llama_context *context, llama_token *tokens, int count) {
    const auto start = std::chrono::steady_clock::now();
    if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0) exit(1);
    llama_synchronize(context);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

static void end_turn(std::vector<double> times) {
    std::sort(times.begin(), times.end());
    printf("{\"min_ms\": %g, \"median_ms\": %g}\n", times[0], times[times.size() / 2]);
    fflush(stdout);
    if (getchar() == EOF) exit(0);
}

int main(int count, char **words) {
    llama_log_set(
        [](ggml_log_level level, const char *text, void *) {
            if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
        },
        nullptr);
    llama_backend_init();
    if (words[1] == std::string("quantise")) {
        llama_model_quantize_params form = llama_model_quantize_default_params();
        form.ftype = LLAMA_FTYPE_MOSTLY_Q4_0;
        form.pure = true; // or else the last product would have twice the bytes of ingot's
        return (int)llama_model_quantize(words[2], words[3], &form);
    }
    llama_model *model = llama_model_load_from_file(words[2], llama_model_default_params());
    llama_context_params settings = llama_context_default_params();
    settings.n_threads = settings.n_threads_batch = atoi(words[3]);
    settings.n_ctx = atoi(words[4]);
    llama_context *context = model ? llama_init_from_model(model, settings) : nullptr;
    if (!context) return 1;
    const size_t prompt_length = atoi(words[5]);
    std::vector<llama_token> tokens;
    for (int place = 6; place < count - 1; place++) tokens.push_back(atoi(words[place]));
    for (end_turn({0});;) {
        std::vector<double> prompts, singles;
        for (int turn = 0; turn < PROMPTS; turn++) {
            llama_memory_clear(llama_get_memory(context), false);
            prompts.push_back(run(context, tokens.data(), (int)prompt_length));
        }
        end_turn(prompts);
        for (size_t place = prompt_length; place < tokens.size(); place++)
            singles.push_back(run(context, &tokens[place], 1));
        end_turn(singles);
    }
}
