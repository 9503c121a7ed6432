/* Keeps arguments as words for a shell, so that a page can suggest commands that run as pasted. */
#ifndef MP_TOOLS_MPREPORT_WORDING_H
#define MP_TOOLS_MPREPORT_WORDING_H

#include "lib/report/views/views.h"

/* These give an exit status. An option's `value` may be NULL. */
int wording_add_option(mp_sentences *words, const char *name, const char *value);
int wording_add_file(mp_sentences *words, const char *path);

void wording_free(mp_wording *wording);

#endif
