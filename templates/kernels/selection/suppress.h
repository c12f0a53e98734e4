typedef struct {
    float top, left, bottom, right, area;
    uint32_t earlier; /* the kept one before it that starts in the same strip, counted from 1; or 0 */
} detection;

/* The kept boxes by the vertical strip in which they start, so that a box meets only its neighbours. */
typedef struct {
    float origin, scale;
    int count, reach; /* the most strips by which a kept box goes beyond its first */
    uint32_t latest[256];
} detection_strips;

/* A key that orders boxes by their scores, and equal ones from the first to the last. */
static inline uint64_t detection_rank(float score, ptrdiff_t box) {
    const uint32_t bits = score != score ? 0x7fc00000 : f32_bits(score + 0.0f);
    return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000) << 32 | (uint32_t)~box;
}

/* Puts a key into a hole in a heap whose root is the largest. */
static inline void detection_sift(uint64_t *heap, ptrdiff_t size, ptrdiff_t hole, uint64_t key) {
    for (ptrdiff_t child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && heap[child] < heap[child + 1];
        if (heap[child] < key) break;
        heap[hole] = heap[child];
    }
    heap[hole] = key;
}

/* Whether the intersection over the union is above the threshold. An empty box overlaps nothing. */
static inline bool detections_overlap(const detection *a, const detection *b, float threshold) {
    const float top = a->top > b->top ? a->top : b->top, left = a->left > b->left ? a->left : b->left;
    const float height = (a->bottom < b->bottom ? a->bottom : b->bottom) - top;
    const float width = (a->right < b->right ? a->right : b->right) - left;
    if (!((height > 0) & (width > 0))) return false;
    const float shared = f32_unfused(height * width), either = a->area + b->area - shared;
    return either > 0 && shared / either > threshold;
}

/* One strip for every 32 boxes that may be kept. */
static inline void detection_strips_clear(detection_strips *strips, ptrdiff_t boxes) {
    const ptrdiff_t most = sizeof strips->latest / sizeof *strips->latest;
    strips->count = (int)(boxes / 32 < most ? boxes / 32 + 1 : most);
    strips->reach = 0;
    for (int strip = 0; strip < strips->count; strip++) strips->latest[strip] = 0;
}

/* Never smaller for a larger x, whatever the origin and the scale. */
static inline int detection_strip(const detection_strips *strips, float x) {
    const float place = (x - strips->origin) * strips->scale;
    return place >= (float)strips->count ? strips->count - 1 : place > 0 ? (int)place : 0;
}

/* Adds kept[last] to its strip, unless it overlaps an earlier one. */
static inline bool detection_is_kept(detection_strips *strips, detection *kept, ptrdiff_t last,
                                     float threshold) {
    const detection box = kept[last];
    const int first = detection_strip(strips, box.left), end = detection_strip(strips, box.right);
    for (int strip = end; strip >= 0 && strip >= first - strips->reach; strip--)
        for (uint32_t other = strips->latest[strip]; other > 0; other = kept[other - 1].earlier)
            if (detections_overlap(&box, kept + other - 1, threshold)) return false;
    kept[last].earlier = strips->latest[first];
    strips->latest[first] = (uint32_t)last + 1;
    strips->reach = end - first > strips->reach ? end - first : strips->reach;
    return true;
}
