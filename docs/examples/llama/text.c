/* Prints the bytes that a token of the vocabulary stands for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "llama.h"

/* The 68 bytes that have no glyph in Latin-1 are written, in order, as U+0100 and up. */
static int byte_of(int character)
{
    const int place = character - 0x100;
    return place < 0 ? character : place <= ' ' ? place : place < 67 ? 0x7f + place - 33 : 0xad;
}

/* In a byte-level vocabulary, each character up to U+0143 stands for one byte. */
static void print_bytes(String token)
{
    const unsigned char *at = (const unsigned char *)token.bytes, *end = at + token.length;
    while (at < end) {
        const int has_two = at[0] >= 0xc2 && at[0] <= 0xc5 && end - at > 1;
        putchar(has_two ? byte_of((at[0] & 0x1f) << 6 | (at[1] & 0x3f)) : at[0]);
        at += 1 + has_two;
    }
}

/* SentencePiece writes a space as U+2581, and a lone byte as <0x0A>. */
static void print_piece(String token)
{
    if (token.length == 6 && memcmp(token.bytes, "<0x", 3) == 0 && token.bytes[5] == '>') {
        putchar((int)strtol(token.bytes + 3, NULL, 16));
        return;
    }
    for (size_t i = 0; i < token.length;) {
        const int is_space =
            token.length - i >= 3 && memcmp(token.bytes + i, "\xe2\x96\x81", 3) == 0;
        putchar(is_space ? ' ' : token.bytes[i]);
        i += is_space ? 3 : 1;
    }
}

void print_token(const File *file, String token)
{
    if (key_is(file, "tokenizer.ggml.model", "gpt2"))
        print_bytes(token);
    else
        print_piece(token);
    fflush(stdout);
}
