/* Makes a name in a perf map read like those of compiled code. */
#ifndef MP_SYMBOLS_JIT_NAMES_H
#define MP_SYMBOLS_JIT_NAMES_H

#include <mp/format.h>

/* V8's "JS:*load /srv/app.js:12:3" gives load, its file and its first line. The JVM's
 * "void app.Shop.load(int)" gives app.Shop.load. Any other text is the function as it stands.
 * The text is changed, and the result may point into it. */
mp_symbol mp_parse_jit_name(char *text);

#endif
