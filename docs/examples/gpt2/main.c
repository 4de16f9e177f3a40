/* Continues a text with GPT-2, always by its likeliest token. */
#include <stdio.h>
#include <stdlib.h>

#include "gpt2.h"

static int64_t number(const char *text, const char *what, long most)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > most)
        die("'%s' is not %s, which is a number from 0 to %ld", text, what, most);
    return value;
}

int main(int argc, char **argv)
{
    static int64_t tokens[CONTEXT];
    static float logits[VOCABULARY];

    if (argc < 5)
        die("usage: gpt2 model.safetensors vocab.json COUNT TOKEN...");
    const int64_t given = argc - 4, total = given + number(argv[3], "a count", CONTEXT - 1);
    if (total > CONTEXT)
        die("%d tokens in all is more than the model's %d", (int)total, CONTEXT);
    for (int i = 0; i < given; i++)
        tokens[i] = number(argv[4 + i], "a token", VOCABULARY - 1);
    load_vocabulary(argv[2]);
    load_model(argv[1]);

    for (int64_t i = 0; i < total; i++) {
        if (i >= given)
            tokens[i] = predict(logits);
        print_token(tokens[i]);
        feed(tokens[i], i);
    }
    putchar('\n');
    return 0;
}
