/* The command line is compiled with every model, and compiles twice as fast if only its HOT functions are
 * optimised. libc's fortified functions need some optimisation, and its headers must come before this. */
#if defined(__GNUC__) && !defined(__clang__)
#ifdef _FORTIFY_SOURCE
#pragma GCC optimize("Og")
#else
#pragma GCC optimize("O0")
#endif
#endif
