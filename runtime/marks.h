/* The marks that the runtime's functions carry. */
#ifndef INGOT_MARKS_H
#define INGOT_MARKS_H

/* Shared among the runtime's files. Where they are joined into one, it must clash with no user's name. */
#ifdef INGOT_JOINED
#define INTERNAL static __attribute__((unused))
#else
#define INTERNAL
#endif

/* Runs for each element or each timed call, so it is optimised even among cold code. */
#if defined(__GNUC__) && !defined(__clang__)
#define HOT __attribute__((optimize("O1", "inline")))
#else
#define HOT
#endif

#endif
