/* The .npy header parser, on headers that NumPy itself would not write. */
#include "formats/npy.c" /* NOLINT(bugprone-suspicious-include): for its messages */
#include "unit_test.h"

enum { TEXT_AT = 10 };
static const char usual[] = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }\n";

/* The copy has no spare bytes, so AddressSanitizer sees any read beyond `kept`. */
static const char *parse_cut(const char *text, size_t kept, NpyHeader *header) {
    char whole[512];
    size_t length = strlen(text);
    snprintf(whole, sizeof whole, "%s%c%c%c%c%s", NPY_MAGIC, 1, 0, (int)(length & 0xff), (int)(length >> 8),
             text);
    unsigned char *file = memcpy(malloc(kept), whole, kept);
    const char *problem = parse_npy_header(file, kept, header);
    free(file);
    return problem;
}

static const char *parse(const char *text, NpyHeader *header) {
    return parse_cut(text, TEXT_AT + strlen(text), header);
}

static void other_writers_spellings_are_read(void **state) {
    (void)state;
    const char *spellings[] = {
        "{\"shape\":(2,3),\"fortran_order\":True,\"descr\":\">i8\"}",
        " { 'descr' : '>i8' ,\r\n 'fortran_order' : True , 'shape' : ( 2L , 3L , ) } ",
    };
    for (size_t index = 0; index < sizeof spellings / sizeof *spellings; index++) {
        NpyHeader header = {0};
        assert_null(parse(spellings[index], &header));
        assert_true(header.big_endian && header.fortran_order);
        assert_int_equal(header.kind, 'i');
        assert_int_equal(header.element_size, 8);
        assert_int_equal(header.rank, 2);
        assert_memory_equal(header.shape, ((size_t[]){2, 3}), 2 * sizeof(size_t));
        assert_int_equal(header.data_offset, TEXT_AT + strlen(spellings[index]));
    }
}

static void damaged_headers_are_refused(void **state) {
    (void)state;
    const char *headers[] = {
        "{'descr': '<f4', 'fortran_order': False}",
        "{'descr': '', 'fortran_order': False, 'shape': ()}",
        "{'descr': '<f4', 'fortran_order': 0, 'shape': ()}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2 3)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (18446744073709551617,)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (), 'extra': 1}",
    };
    NpyHeader header;
    for (size_t index = 0; index < sizeof headers / sizeof *headers; index++)
        assert_ptr_equal(parse(headers[index], &header), npy_damaged);
}

static void rank_is_limited(void **state) {
    (void)state;
    char axes[2 * (NPY_MAX_RANK + 1)], text[256];
    for (size_t index = 0; index < sizeof axes; index++) axes[index] = index % 2 ? ',' : '1';
    for (int rank = NPY_MAX_RANK; rank <= NPY_MAX_RANK + 1; rank++) {
        NpyHeader header;
        snprintf(text, sizeof text, "{'descr':'<f4','fortran_order':False,'shape':(%.*s)}", 2 * rank, axes);
        assert_ptr_equal(parse(text, &header), rank == NPY_MAX_RANK ? NULL : npy_damaged);
    }
}

static void every_cut_is_noticed(void **state) {
    (void)state;
    NpyHeader header;
    for (size_t kept = strlen(NPY_MAGIC); kept < TEXT_AT + strlen(usual); kept++)
        assert_ptr_equal(parse_cut(usual, kept, &header), npy_truncated);
    for (int kept = 0; usual[kept] != '\n'; kept++) {
        char text[sizeof usual];
        snprintf(text, sizeof text, "%.*s", kept, usual);
        assert_ptr_equal(parse(text, &header), npy_damaged);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_writers_spellings_are_read),
        cmocka_unit_test(damaged_headers_are_refused),
        cmocka_unit_test(rank_is_limited),
        cmocka_unit_test(every_cut_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
