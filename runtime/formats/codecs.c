/* PNG and JPEG. Only the binding of a model that takes images uses this, so no other needs the libraries. */
#include "formats/codecs.h"
#include "formats/exif.h"
#include <jpeglib.h>
#include <png.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <jerror.h>

/* Each scan is a pass over the whole image, so a small file with very many would run for hours. */
enum { MOST_JPEG_SCANS = 200 };

static const char *describe_damage(const char *format, const char *cause, FILE *file) {
    static char text[JMSG_LENGTH_MAX + 100];
    snprintf(text, sizeof text, "cannot read this %s (%s); copy or save it again", format,
             feof(file) && strcmp(cause, "Read Error") == 0 ? "the file is truncated" : cause);
    return text;
}

static Frame upright_size(size_t width, size_t height, Orientation turn) {
    return (Frame){.width = turn.transposes ? height : width, .height = turn.transposes ? width : height};
}

static _Noreturn void stop_at_png_error(png_structp png, const char *cause) {
    snprintf(png_get_error_ptr(png), JMSG_LENGTH_MAX, "%s", cause);
    png_longjmp(png, 1);
}

static void ignore_png_warning(png_structp png, const char *cause) { (void)png, (void)cause; }

static Orientation png_orientation(png_structp png, png_infop info) {
    png_uint_32 size = 0;
    png_bytep exif = NULL;
    png_get_eXIf_1(png, info, &size, &exif);
    return read_orientation(exif, size);
}

/* The stored samples, as OpenCV and Pillow give them: no gamma, no blending, and the high byte of two. */
static void read_png_rows(png_structp png, png_infop info, uint8_t *pixels) {
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++)
        for (size_t row = 0; row < png_get_image_height(png, info); row++)
            png_read_row(png, pixels + row * png_get_rowbytes(png, info), NULL);
}

static void read_png(png_structp png, png_infop info, const char *path, FrameAllocator allocator,
                     Frame *frame) {
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* profiles and texts too */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, info);
    const size_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    /* The orientation may follow the pixels, so until then the image only has to fit one way round. */
    const ModelImage *image = running_model->image;
    const bool fits_sideways = height <= image->max_width && width <= image->max_height;
    *frame = upright_size(width, height, (Orientation){.transposes = fits_sideways});
    allocator(frame, path);
    read_png_rows(png, info, frame->pixels);
    png_read_end(png, info);

    const Orientation turn = png_orientation(png, info);
    Frame upright = upright_size(width, height, turn);
    allocator(&upright, path);
    for (size_t row = 0; row < height; row++)
        place_row(frame->pixels + 3 * width * row, row, turn, upright.pixels, upright.width, upright.height);
    free(frame->pixels);
    *frame = upright;
}

static const char *decode_png(FILE *file, const char *path, FrameAllocator allocator, Frame *frame) {
    static char cause[JMSG_LENGTH_MAX];
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, cause, stop_at_png_error, ignore_png_warning);
    png_infop info = png_create_info_struct(png);
    if (!info) return "out of memory for this PNG; free some";
    if (setjmp(png_jmpbuf(png))) {
        png_destroy_read_struct(&png, &info, NULL);
        return describe_damage("PNG", cause, file);
    }
    png_init_io(png, file);
    read_png(png, info, path, allocator, frame);
    png_destroy_read_struct(&png, &info, NULL);
    return NULL;
}

typedef struct {
    struct jpeg_decompress_struct jpeg; /* first, so that libjpeg's pointer to it leads to the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    char cause[JMSG_LENGTH_MAX];
} JpegReader;

static _Noreturn void stop_at_error(j_common_ptr jpeg) {
    JpegReader *reader = (JpegReader *)jpeg;
    jpeg->err->format_message(jpeg, reader->cause);
    longjmp(reader->escape, 1);
}

/* libjpeg only warns of damaged or missing data, and makes up the pixels. */
static void stop_at_damage(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM) stop_at_error(jpeg);
}

static void limit_scans(j_common_ptr jpeg) {
    JpegReader *reader = (JpegReader *)jpeg;
    if (reader->jpeg.input_scan_number <= MOST_JPEG_SCANS) return;
    snprintf(reader->cause, sizeof reader->cause, "it has more than %d scans", MOST_JPEG_SCANS);
    longjmp(reader->escape, 1);
}

static Orientation jpeg_orientation(j_decompress_ptr jpeg) {
    static const char signature[] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length >= sizeof signature && memcmp(marker->data, signature, sizeof signature) == 0)
            return read_orientation(marker->data + sizeof signature, marker->data_length - sizeof signature);
    return (Orientation){0};
}

/* In place, and rounded as in OpenCV. A JPEG stores each ink inverted, so 255 is none. */
static void cmyk_to_rgb(uint8_t *row, size_t width) {
    for (size_t column = 0; column < width; column++) {
        const int light = row[4 * column + 3];
        for (size_t channel = 0; channel < 3; channel++)
            row[3 * column + channel] = (uint8_t)(light - (255 - row[4 * column + channel]) * light / 256);
    }
}

static void read_jpeg(JpegReader *reader, FILE *file, const char *path, FrameAllocator allocator,
                      Frame *frame) {
    j_decompress_ptr jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_stdio_src(jpeg, file);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    const Orientation turn = jpeg_orientation(jpeg);
    *frame = upright_size(jpeg->image_width, jpeg->image_height, turn);
    allocator(frame, path);
    const bool is_cmyk = jpeg->out_color_space == JCS_CMYK;
    if (!is_cmyk) jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);
    for (size_t index = 0; index < jpeg->output_height; index++) {
        jpeg_read_scanlines(jpeg, row, 1);
        if (is_cmyk) cmyk_to_rgb(row[0], jpeg->output_width);
        place_row(row[0], index, turn, frame->pixels, frame->width, frame->height);
    }
    jpeg_finish_decompress(jpeg);
}

static const char *decode_jpeg(FILE *file, const char *path, FrameAllocator allocator, Frame *frame) {
    static JpegReader reader; /* a local that has changed has no defined value after longjmp */
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = stop_at_error;
    reader.errors.emit_message = stop_at_damage;
    reader.progress.progress_monitor = limit_scans;
    if (setjmp(reader.escape)) {
        jpeg_destroy_decompress(&reader.jpeg);
        return describe_damage("JPEG", reader.cause, file);
    }
    read_jpeg(&reader, file, path, allocator, frame);
    jpeg_destroy_decompress(&reader.jpeg);
    return NULL;
}

const char *decode_image(FILE *file, const char *path, FrameAllocator allocator, Frame *frame) {
    return (ungetc(getc(file), file) == 0xff ? decode_jpeg : decode_png)(file, path, allocator, frame);
}

bool encode_png(FILE *file, const Frame *frame) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)frame->width,
                     .height = (png_uint_32)frame->height,
                     .format = PNG_FORMAT_RGB,
                     .flags = PNG_IMAGE_FLAG_FAST};
    return png_image_write_to_stdio(&png, file, 0, frame->pixels, 0, NULL);
}
