/* Continues a text with the model in a GGUF file, always by its likeliest token. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "llama.h"

static int64_t number(const char *text, const char *what, int64_t most)
{
    char *end;
    const long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < 0 || value > most)
        die("'%s' is not %s, which is a number from 0 to %lld", text, what, (long long)most);
    return value;
}

static int thread_count(void)
{
    const char *wanted = getenv("THREADS");
    const int64_t count = wanted ? number(wanted, "a count of threads", 1024) : 0;
    const int64_t processors = sysconf(_SC_NPROCESSORS_ONLN);
    return (int)(count ? count : processors < 1 ? 1 : processors < 8 ? processors : 8);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        die("usage: llama MODEL.gguf COUNT TOKEN...");
    const File file = open_file(argv[1]);
    if (!key_is(&file, "general.architecture", "llama"))
        die("%s does not have the architecture 'llama'", file.path);
    int64_t vocabulary;
    const String *words = key_strings(&file, "tokenizer.ggml.tokens", &vocabulary);
    const int64_t context = (int64_t)key_number(&file, "llama.context_length", 0);
    const int64_t given = argc - 3, total = given + number(argv[2], "a count", context);
    if (total > context)
        die("%lld tokens in all is more than the model's %lld", (long long)total,
            (long long)context);
    int64_t *tokens = allocate(total, sizeof *tokens);
    for (int64_t i = 0; i < given; i++)
        tokens[i] = number(argv[3 + i], "a token", vocabulary - 1);
    Model *model = load_model(&file, vocabulary, total, thread_count());
    float *logits = allocate(vocabulary, sizeof *logits);

    for (int64_t i = 0, fed = 0; i < total; i++) {
        if (i >= given) {
            tokens[i] = feed(model, tokens + fed, i - fed, fed, logits);
            fed = i;
        }
        print_token(&file, words[tokens[i]]);
    }
    putchar('\n');
    return 0;
}
