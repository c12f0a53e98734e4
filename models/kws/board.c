/* Starts QEMU's mps2-an386. Through semihosting, the file sound.raw stands in for its microphone. */
#include "board.h"

#include <string.h>

enum { OPEN = 0x01, WRITE_TEXT = 0x04, READ = 0x06, SEEK = 0x0a, EXIT = 0x20 };

extern char stack_top[], data_image[], data_start[], data_end[], bss_start[], bss_end[];
int main(void);

static uintptr_t sound;

static uintptr_t ask_host(uintptr_t operation, const void *arguments) {
    register uintptr_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

void board_listen(int16_t *samples, size_t first, size_t count) {
    memset(samples, 0, count * sizeof *samples);
    ask_host(SEEK, (uintptr_t[]){sound, first * sizeof *samples});
    ask_host(READ, (uintptr_t[]){sound, (uintptr_t)samples, count * sizeof *samples});
}

void board_print(const char *text) { ask_host(WRITE_TEXT, text); }

static void stop(int status) { ask_host(EXIT, (uintptr_t[]){0x20026, (uintptr_t)status}); }

static void fault(void) { stop(1); }

static void reset(void) {
    static const char name[] = "sound.raw";
    *(volatile uint32_t *)0xe000ed88 |= 0xfu << 20; /* turns the FPU on, for the features */
    __asm__ volatile("dsb\nisb" : : : "memory");
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    sound = ask_host(OPEN, (uintptr_t[]){(uintptr_t)name, 1, sizeof name - 1});
    stop(sound == UINTPTR_MAX ? 1 : main());
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[3])(void); /* reset, NMI, hard fault */
} vectors = {stack_top, {reset, fault, fault}};
