#if defined(KILN_FORCES_SSE2) && defined(__clang__)
#pragma clang attribute pop
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC pop_options
#pragma GCC diagnostic pop
#endif
