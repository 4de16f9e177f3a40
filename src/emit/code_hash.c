/* Hashes printed code a token at a time. A name that the code declares counts by where it
 * is declared. Any other, such as an intrinsic's, counts as spelled.
 */
#include "emit/code_hash.h"

#include <ctype.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"

typedef struct Hasher {
    Context *ctx;
    uint64_t hash;
    Map globals, locals; /* from a name to what stands for it */
    int braces, parentheses;
} Hasher;

static bool is_name(const char *token)
{
    return is_word_letter(*token) && !isdigit((unsigned char)*token);
}

static Names tokens_of(Context *ctx, const char *code)
{
    Names tokens = {0};
    while (*code) {
        const char *comment_end = starts_with(code, "/*") ? strstr(code + 2, "*/") : NULL;
        size_t length = comment_end ? (size_t)(comment_end + 2 - code) : word_length(code);
        length += !length;
        if (!comment_end && !isspace((unsigned char)*code))
            PUSH(ctx, tokens, copy_text(ctx, code, length));
        code += length;
    }
    return tokens;
}

static bool is_one_of(const char *token, const char *letters)
{
    return *token && strchr(letters, *token);
}

/* The name after a type. `a * b` looks like that too, but then the code has declared `a`. */
static bool is_declared_at(const Hasher *hasher, Names tokens, int at)
{
    if (at < 1 || at + 1 >= tokens.count || !is_name(tokens.items[at]))
        return false;
    const char *next = tokens.items[at + 1];
    bool is_function = *next == '(' && !hasher->braces && !hasher->parentheses;
    if (!is_function && !is_one_of(next, "=;,)["))
        return false;
    int before = at - 1 - (at > 1 && *tokens.items[at - 1] == '*');
    const char *type = tokens.items[before];
    bool is_member = before > 0 && is_one_of(tokens.items[before - 1], ".>");
    return is_name(type) && !is_member && strncmp(tokens.items[at], "__", 2) != 0 &&
           !same_text(type, "return") && !same_text(type, "else") && !same_text(type, "if") &&
           !map_get_named(&hasher->locals, type) && !map_get_named(&hasher->globals, type);
}

static const char *stand_in(Hasher *hasher, Names tokens, int at)
{
    const char *token = tokens.items[at];
    bool is_member = at > 1 && (*tokens.items[at - 1] == '.' ||
                                (*tokens.items[at - 1] == '>' && *tokens.items[at - 2] == '-'));
    if (!is_name(token) || is_member)
        return token;
    bool is_local = hasher->braces || hasher->parentheses;
    Map *scope = is_local ? &hasher->locals : &hasher->globals;
    if (is_declared_at(hasher, tokens, at))
        map_put_named(hasher->ctx, scope, token, format_text(hasher->ctx, "@%d", at));
    const char *known = map_get_named(&hasher->locals, token);
    known = known ? known : map_get_named(&hasher->globals, token);
    return known ? known : token;
}

uint64_t code_hash(Context *ctx, const char *code)
{
    Hasher hasher = {ctx, HASH_SEED};
    Names tokens = tokens_of(ctx, code);
    for (int at = 0; at < tokens.count; at++) {
        const char *token = stand_in(&hasher, tokens, at);
        hasher.hash = hash_bytes(hasher.hash, token, strlen(token) + 1);
        hasher.braces += (*token == '{') - (*token == '}');
        hasher.parentheses += (*token == '(') - (*token == ')');
        if (*token == '}' && !hasher.braces)
            map_clear(ctx, &hasher.locals);
    }
    return hasher.hash;
}
