/* The command in each file's banner, which makes the file again. */
#ifndef KILN_API_REMAKE_H
#define KILN_API_REMAKE_H

#include "api/bundle.h"

/* One line for a POSIX shell, which every kind of comment can hold unchanged. */
const char *remaking_command(Context *ctx, const Options *options, const Bundle *bundle);

/* The first word after `kiln gen` in a banner's command; NULL if there is no command. A word that
 * needs printf is given as it is written. */
const char *remade_word(Context *ctx, const char *banner);

/* A generated file's text, less the command's --db and -o. They say where things lie, and have no
 * other effect on the file than through the records, which the banner lists. */
const char *without_places(Context *ctx, const char *text);

#endif
