/* Seeded inputs, and the benchmark's store of samples. */
#include "cli/timing.c" /* NOLINT(bugprone-suspicious-include): for its store of samples */
#include "cli/input/seeded.h"
#include "cli/tensor.h"
#include "unit_test.h"
#include <string.h>

enum { COUNT = 1000 };

static void seeded_inputs_are_tame_and_repeatable(void **state) {
    (void)state;
    for (size_t place = 0; nth_dtype(place); place++) {
        const Dtype *dtype = nth_dtype(place);
        uint64_t data[COUNT], again[COUNT];
        ModelTensor tensor = {"x", dtype->name, 1, (size_t[]){COUNT}, COUNT * dtype->size};
        memset(data, 0xff, sizeof data);
        seed_input(&tensor, data, 0);
        seed_input(&tensor, again, 0);
        assert_memory_equal(data, again, tensor.bytes);
        size_t positive = 0;
        for (size_t index = 0; index < COUNT; index++) {
            double value = element_value(dtype, data, index), magnitude = value < 0 ? -value : value;
            positive += value > 0;
            if (dtype->fraction_bits)
                assert_true(magnitude >= 1.0 / 16 && magnitude < 1);
            else
                assert_true(value == 0 || (value == 1 && dtype->kind == 'b'));
        }
        if (dtype->fraction_bits || dtype->kind == 'b') assert_in_range(positive, 400, 600);
    }
}

static void the_median_of_few_samples_is_exact(void **state) {
    (void)state;
    Samples samples = {.stride = 1};
    add_sample(&samples, 90);
    assert_true(median_ns(&samples) == 90);
    add_sample(&samples, 10);
    assert_true(median_ns(&samples) == 50);
    add_sample(&samples, 20);
    assert_true(median_ns(&samples) == 20);
}

static void the_median_covers_the_whole_of_a_long_run(void **state) {
    (void)state;
    Samples samples = {.stride = 1};
    for (int64_t ns = 0; ns < 1000000; ns++) add_sample(&samples, ns);
    assert_int_equal(samples.seen_count, 1000000);
    assert_in_range(median_ns(&samples), 499000, 501000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seeded_inputs_are_tame_and_repeatable),
        cmocka_unit_test(the_median_of_few_samples_is_exact),
        cmocka_unit_test(the_median_covers_the_whole_of_a_long_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
