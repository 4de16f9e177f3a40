/* What kiln and the program that a runner runs must agree on. Both speak lines of text, which pass
 * unharmed through terminals and through Windows. A request is a word and numbers in hex. A line of
 * an answer is the mark, a digest of the rest, and the rest; so noise around it does no harm, and
 * noise within it shows. */
#include <stdint.h>
#include <string.h>

#define WIRE_MARK "@kiln "

/* The bytes in one line of data, which as hex fits a terminal's line and one write to a pipe. */
enum { WIRE_CHUNK = 1536 };

static inline uint64_t wire_digest(const void *data, size_t length)
{
    uint64_t digest = length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        if (length - at >= 8)
            memcpy(&word, (const char *)data + at, 8);
        else
            memcpy(&word, (const char *)data + at, length - at);
        digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        digest = (digest ^ digest >> 32) * UINT64_C(0xd6e8feb86659fd93);
        digest ^= digest >> 29;
    }
    return digest;
}

/* `text` has room for two letters a byte, and a terminator. */
static inline void wire_encode(char *text, const void *data, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        text[2 * i] = "0123456789abcdef"[((const unsigned char *)data)[i] >> 4];
        text[2 * i + 1] = "0123456789abcdef"[((const unsigned char *)data)[i] & 15];
    }
    text[2 * length] = '\0';
}

static inline void wire_decode(void *data, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        int high = text[2 * i], low = text[2 * i + 1];
        ((unsigned char *)data)[i] =
            (unsigned char)(((high & 15) + 9 * (high >> 6)) << 4 | ((low & 15) + 9 * (low >> 6)));
    }
}
