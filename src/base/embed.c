/* A build tool: turns the files under templates/ into the table that template.h declares. */
#include <stdbool.h>
#include <stdio.h>

static bool write_bytes(FILE *out, const char *directory, const char *name, int number)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *in = fopen(path, "rb");
    if (!in) {
        perror(path);
        return false;
    }
    fprintf(out, "static const unsigned char text%d[] = {\n", number);
    for (int c = fgetc(in); c != EOF; c = fgetc(in))
        fprintf(out, c == '\n' ? "%d,\n" : "%d,", c);
    fprintf(out, "0};\n");
    return fclose(in) == 0;
}

int main(int argc, char **argv)
{
    FILE *out = argc >= 3 ? fopen(argv[1], "w") : NULL;
    if (!out) {
        fprintf(stderr, "usage: embed OUTPUT.c DIRECTORY NAME...\n");
        return 2;
    }
    bool ok = true;
    fprintf(out, "#include \"base/template.h\"\n");
    for (int i = 3; i < argc; i++)
        ok = ok && write_bytes(out, argv[2], argv[i], i);
    fprintf(out, "const Source templates[] = {\n");
    for (int i = 3; i < argc; i++)
        fprintf(out, "{\"%s\", (const char *)text%d, sizeof text%d - 1},\n", argv[i], i, i);
    fprintf(out, "{0}};\n");
    return fclose(out) == 0 && ok ? 0 : 1;
}
