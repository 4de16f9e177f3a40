/* Mutates source a word at a time, which gets past the parser far more often than bytes do. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "base/random.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t capacity, unsigned seed);

/* The words of each list may stand in one another's place. */
static const char *const kinds[] = {
    "+ - * / // % ** & | ^ << >> == != < <= > >= and or",
    "= += -= *=",
    "0 1 2 3 7 8 33 64 4096 -1 0.5 1e30 inf nan true 2147483648 9223372036854775807",
    "T U f64 f32 f16 bf16 f8e4m3 f8e5m2 i8 i16 i32 i64 u8 u16 u32 u64 bool c64 c128",
    "sum prod max min any all xor_sum argmax argmin mean var cumsum cumprod cummax cummin",
    "abs exp log sqrt rsqrt square sign floor sigmoid isnan frexp f16 i32 u8 c64",
    "maximum minimum cdiv pow copysign nextafter atan2 ldexp",
    "jvp vjp batch check",
    "clamp mirror wrap zero",
    "for grid",
};

typedef struct Word {
    const char *start;
    size_t length;
} Word;

/* 1 for part of a name or number, 2 for part of an operator, else 0. */
static int class_of(char c)
{
    if (isalnum((unsigned char)c) || c == '_' || c == '.')
        return 1;
    return c && strchr("+-*/%&|^<>=!", c) ? 2 : 0;
}

/* Of length 0 if it falls on anything else. */
static Word any_word(const char *text, size_t length, Random *random)
{
    size_t at = (size_t)random_below(random, (int64_t)length), start = 0;
    while (at + 1 < length && !class_of(text[at]))
        at++;
    int class = class_of(text[at]);
    for (size_t i = 0; i < at; i++)
        if (class_of(text[i]) != class)
            start = i + 1;
    size_t end = start;
    while (class && end < length && class_of(text[end]) == class)
        end++;
    return (Word){text + start, end - start};
}

static bool list_has(const char *list, Word word)
{
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (length == word.length && memcmp(list, word.start, length) == 0)
            return true;
    }
    return false;
}

/* Another of its kind; for a name, a number or some other word of the same text. */
static Word replacement(Word word, const char *text, size_t length, Random *random)
{
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (list_has(kinds[i], word))
            return any_word(kinds[i], strlen(kinds[i]), random);
    if (isdigit((unsigned char)word.start[0]) || random_below(random, 4) == 0)
        return any_word(kinds[2], strlen(kinds[2]), random);
    return any_word(text, length, random);
}

/* A value is either replaced, or joined to the new one by an operator. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t capacity, unsigned seed)
{
    Random random = {seed};
    char *text = (char *)bytes, added[128];
    if (!length || random_below(&random, 4) == 0)
        return LLVMFuzzerMutate(bytes, length, capacity);
    Word old = any_word(text, length, &random), new = replacement(old, text, length, &random);
    Word joint = any_word(kinds[0], strlen(kinds[0]), &random);
    int count = random_below(&random, 3)
                    ? snprintf(added, sizeof added, "%.*s", (int)new.length, new.start)
                    : snprintf(added, sizeof added, "%.*s %.*s %.*s", (int)old.length, old.start,
                               (int)joint.length, joint.start, (int)new.length, new.start);
    size_t start = (size_t)(old.start - text), rest = length - start - old.length;
    if (count >= (int)sizeof added || start + (size_t)count + rest > capacity)
        return LLVMFuzzerMutate(bytes, length, capacity);
    memmove(text + start + count, old.start + old.length, rest);
    memcpy(text + start, added, (size_t)count);
    return start + (size_t)count + rest;
}
