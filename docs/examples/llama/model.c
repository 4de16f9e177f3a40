/* The network. All its arithmetic is in the kernels of kernels.kiln. */
#include <stdio.h>
#include <string.h>

#include "llama.h"

/* Tokens that go through the layers together, and those of them that attend together. Fewer
 * queries at a time spend less on keys that the mask then hides. */
enum { BATCH = 128, QUERIES = 64 };

typedef struct {
    float *attention_gain, *feed_forward_gain;
    Matrix query, key, value, out, gate, up, down;
    uint16_t *keys, *values; /* the cache, in f16 */
} Layer;

struct Model {
    int64_t vocabulary, room, layer_count, width, hidden, heads, groups, head_size;
    float eps, rope_base, *rope_slowdown, *final_gain;
    Matrix embedding, output;
    Layer *layers;
    Team *team;

    /* The batch in hand. Only a text's last has `logits`, and gives the `next` token. */
    int64_t position, count, next;
    float *logits;

    /* A row for each token of a batch. `change` has yet to be added to the residual stream `x`. */
    float *x, *change, *normal, *cosine, *sine, *q, *k, *v, *grouped, *mixed, *gate, *up;
};

static int64_t size_of(const File *file, const char *key, int64_t fallback)
{
    const int64_t size = (int64_t)key_number(file, key, (double)fallback);
    if (size < 1 || size > 1 << 20)
        die("%s: %s should be from 1 to 2^20", file->path, key);
    return size;
}

static void read_sizes(Model *m, const File *file)
{
    m->layer_count = size_of(file, "llama.block_count", 0);
    m->width = size_of(file, "llama.embedding_length", 0);
    m->hidden = size_of(file, "llama.feed_forward_length", 0);
    m->heads = size_of(file, "llama.attention.head_count", 0);
    m->groups = size_of(file, "llama.attention.head_count_kv", m->heads);
    m->head_size = size_of(file, "llama.attention.key_length", m->width / m->heads);
    m->eps = (float)key_number(file, "llama.attention.layer_norm_rms_epsilon", 0);
    m->rope_base = (float)key_number(file, "llama.rope.freq_base", 10000);
    if (m->heads % m->groups != 0 || m->head_size % 2 != 0)
        die("%s has heads that do not divide evenly", file->path);
    if (size_of(file, "llama.rope.dimension_count", m->head_size) != m->head_size ||
        (find_key(file, "llama.rope.scaling.type") &&
         !key_is(file, "llama.rope.scaling.type", "none")))
        die("%s has a partial or scaled rotary embedding, which is not supported", file->path);
}

static float *read_vector(const File *file, const char *name, int64_t length)
{
    const Matrix matrix = find_matrix(file, name, 1, length);
    float *vector = allocate(length, sizeof *vector);
    read_row(&matrix, 0, vector);
    return vector;
}

static Matrix read_matrix(const File *file, const char *name, int64_t rows, int64_t columns)
{
    Matrix matrix = find_matrix(file, name, rows, columns);
    pack(&matrix);
    return matrix;
}

/* The text lasts until the next call. */
static const char *named(int64_t layer, const char *part)
{
    static char name[64];
    snprintf(name, sizeof name, "blk.%d.%s.weight", (int)layer, part);
    return name;
}

static void read_layer(const Model *m, const File *file, int64_t i)
{
    Layer *layer = &m->layers[i];
    const int64_t own = m->heads * m->head_size, shared = m->groups * m->head_size;
    layer->attention_gain = read_vector(file, named(i, "attn_norm"), m->width);
    layer->query = read_matrix(file, named(i, "attn_q"), own, m->width);
    layer->key = read_matrix(file, named(i, "attn_k"), shared, m->width);
    layer->value = read_matrix(file, named(i, "attn_v"), shared, m->width);
    layer->out = read_matrix(file, named(i, "attn_output"), m->width, own);
    layer->feed_forward_gain = read_vector(file, named(i, "ffn_norm"), m->width);
    layer->gate = read_matrix(file, named(i, "ffn_gate"), m->hidden, m->width);
    layer->up = read_matrix(file, named(i, "ffn_up"), m->hidden, m->width);
    layer->down = read_matrix(file, named(i, "ffn_down"), m->width, m->hidden);
    layer->keys = allocate(m->room, shared * sizeof *layer->keys);
    layer->values = allocate(m->room, shared * sizeof *layer->values);
}

static float *read_slowdown(const File *file, int64_t pairs)
{
    if (find_tensor(file, "rope_freqs.weight"))
        return read_vector(file, "rope_freqs.weight", pairs);
    float *ones = allocate(pairs, sizeof *ones);
    for (int64_t i = 0; i < pairs; i++)
        ones[i] = 1;
    return ones;
}

/* Aligned, so that no vector of a row straddles two cache lines. */
static float *new_rows(int64_t length)
{
    char *memory = allocate(BATCH * length + 16, sizeof(float));
    return (float *)(memory + -(uintptr_t)memory % 64);
}

static void allocate_rows(Model *m)
{
    m->x = new_rows(m->width);
    m->change = new_rows(m->width);
    m->normal = new_rows(m->width);
    m->cosine = new_rows(m->head_size);
    m->sine = new_rows(m->head_size);
    m->q = new_rows(m->heads * m->head_size);
    m->k = new_rows(m->groups * m->head_size);
    m->v = new_rows(m->groups * m->head_size);
    m->grouped = new_rows(m->heads * m->head_size);
    m->mixed = new_rows(m->heads * m->head_size);
    m->gate = new_rows(m->hidden);
    m->up = new_rows(m->hidden);
}

Model *load_model(const File *file, int64_t vocabulary, int64_t room, int threads)
{
    Model *m = allocate(1, sizeof *m);
    *m = (Model){.vocabulary = vocabulary, .room = room, .team = new_team(threads)};
    read_sizes(m, file);
    m->embedding = find_matrix(file, "token_embd.weight", vocabulary, m->width);
    const char *output = find_tensor(file, "output.weight") ? "output.weight" : "token_embd.weight";
    m->output = read_matrix(file, output, vocabulary, m->width);
    m->final_gain = read_vector(file, "output_norm.weight", m->width);
    m->layers = allocate(m->layer_count, sizeof *m->layers);
    for (int64_t i = 0; i < m->layer_count; i++)
        read_layer(m, file, i);
    m->rope_slowdown = read_slowdown(file, m->head_size / 2);
    allocate_rows(m);

    /* Such as a bias, without which the model would give nonsense. */
    for (const Entry *tensor = file->tensors; tensor < file->tensors + file->tensor_count; tensor++)
        if (!tensor->is_used)
            die("%s has the tensor %.*s, which is not supported", file->path,
                (int)tensor->name.length, tensor->name.bytes);
    return m;
}

/* From here to `step`, every member of the team runs each function. */

/* Replaces `count` rows of queries, from `first` on, by what they attend to. */
static void mix_values(kiln_team *member, Model *m, const Layer *layer, int64_t first,
                       int64_t count)
{
    const int64_t size = m->head_size, each = m->heads / m->groups;
    float *rows = m->q + first * m->heads * size;
    PART(member, group_queries,
         (rows, m->cosine + first * size, m->sine + first * size, m->grouped), count, m->groups,
         each, size);
    PART(member, attend, (m->grouped, layer->keys, layer->values, m->mixed), m->groups, count, each,
         size, m->position + first + count, m->room);
    PART(member, ungroup, (m->mixed, rows), m->groups, count, each * size);
}

/* Caches all the rows, but gives results only for those from `first` on. */
static void attention(kiln_team *member, Model *m, const Layer *layer, int64_t first)
{
    const int64_t own = m->heads * m->head_size, count = m->count;
    uint16_t *keys = layer->keys + m->position,
             *values = layer->values + m->position * m->head_size;
    PART(member, add_and_norm, (m->x, m->change, layer->attention_gain, m->eps, m->normal), count,
         m->width);
    multiply(member, m->normal + first * m->width, &layer->query, m->q + first * own,
             count - first);
    multiply(member, m->normal, &layer->key, m->k, count);
    multiply(member, m->normal, &layer->value, m->v, count);
    PART(member, remember, (m->k, m->v, m->cosine, m->sine, keys, values), count, m->groups,
         m->head_size, m->room);
    for (int64_t i = first; i < count; i += QUERIES)
        mix_values(member, m, layer, i, count - i < QUERIES ? count - i : QUERIES);
    multiply(member, m->q + first * own, &layer->out, m->change + first * m->width, count - first);
}

static void feed_forward(kiln_team *member, Model *m, const Layer *layer, int64_t first)
{
    const int64_t rows = m->count - first;
    float *x = m->x + first * m->width, *change = m->change + first * m->width;
    PART(member, add_and_norm, (x, change, layer->feed_forward_gain, m->eps, m->normal), rows,
         m->width);
    multiply(member, m->normal, &layer->gate, m->gate, rows);
    multiply(member, m->normal, &layer->up, m->up, rows);
    PART(member, swiglu, (m->gate, m->up), rows * m->hidden);
    multiply(member, m->gate, &layer->down, change, rows);
}

static void predict(kiln_team *member, Model *m)
{
    const int64_t last = (m->count - 1) * m->width;
    PART(member, add_and_norm, (m->x + last, m->change + last, m->final_gain, m->eps, m->normal), 1,
         m->width);
    multiply(member, m->normal, &m->output, m->logits, 1);
    PART(member, likeliest, (m->logits, &m->next), m->vocabulary);
}

static void step(kiln_team *member, void *model)
{
    Model *m = model;
    PART(member, rotations, (m->position, m->rope_base, m->rope_slowdown, m->cosine, m->sine),
         m->head_size / 2, m->count);
    for (int64_t i = 0; i < m->layer_count; i++) {
        /* Of the last layer's results, only the last token's is ever read. */
        const int64_t first = i == m->layer_count - 1 ? m->count - 1 : 0;
        attention(member, m, &m->layers[i], first);
        feed_forward(member, m, &m->layers[i], first);
    }
    if (m->logits)
        predict(member, m);
}

int64_t feed(Model *m, const int64_t *tokens, int64_t count, int64_t position, float *logits)
{
    for (int64_t done = 0; done < count; done += BATCH) {
        m->position = position + done;
        m->count = count - done < BATCH ? count - done : BATCH;
        m->logits = done + m->count == count ? logits : NULL;
        memset(m->x, 0, m->count * m->width * sizeof *m->x);
        for (int64_t i = 0; i < m->count; i++)
            read_row(&m->embedding, tokens[done + i], m->change + i * m->width);
        run_team(m->team, step, m);
    }
    return m->next;
}
