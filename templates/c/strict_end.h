#if defined(KILN_FORCES_SSE2) && defined(__clang__)
#pragma clang attribute pop
#elif defined(KILN_FORCES_SSE2)
#pragma GCC pop_options
#endif
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
