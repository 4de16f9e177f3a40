/* Prints the files that libkiln generates for a function. */
#include <stdio.h>

#include <kiln/kiln.h>

int main(void)
{
    const char *source = "fn leaky(x, slope = 0.01) = where(x > 0, x, slope * x)";
    const char *arguments[] = {"leaky.kiln", "--dtype", "bf16", "-t", "c,cuda", NULL};
    kiln_result *result = kiln_generate(source, arguments);
    const char *error = kiln_error(result, NULL, NULL);
    if (error)
        fputs(error, stderr);
    for (size_t i = 0; kiln_file_name(result, i); i++)
        printf("==> %s\n%s", kiln_file_name(result, i), kiln_file_text(result, i));
    kiln_result_free(result);
    return error ? 1 : 0;
}
