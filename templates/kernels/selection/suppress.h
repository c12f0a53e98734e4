typedef struct {
    float top, left, bottom, right, area;
} detection;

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
