/* clang's -ffp-contract=fast overrides its pragma, so an empty asm hides each product from it. */
#ifdef __clang__
#define KILN_HIDDEN(product, place) \
    __extension__({ \
        _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wshadow\"") \
        __auto_type kiln_v = (product); \
        _Pragma("clang diagnostic pop") __asm__("" : place(kiln_v)); \
        kiln_v; \
    })
#endif
