/* GPT-2 with 124 million parameters. A function that fails says why, and exits with 1. */
#ifndef GPT2_H
#define GPT2_H

#include <stdint.h>

enum { VOCABULARY = 50257, CONTEXT = 1024, LAYERS = 12, WIDTH = 768, HIDDEN = 4 * WIDTH };

/* model.c */

void load_model(const char *path);

/* Takes in the token at `position`, after those that were fed at the positions before it. */
void feed(int64_t token, int64_t position);

/* Scores every token as the next one, and gives the likeliest. */
int64_t predict(float logits[VOCABULARY]);

/* files.c */

_Noreturn void die(const char *format, ...);

void open_weights(const char *path);

/* Reads the f32 tensor whose name is printed by `format`. A vector has 0 rows. */
void read_tensor(float *target, int rows, int columns, const char *format, ...);

void load_vocabulary(const char *path);
void print_token(int64_t token);

#endif
