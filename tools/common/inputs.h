/* Opens the captures named on a command line, and tells the user what is wrong with them. */
#ifndef MP_TOOLS_INPUTS_H
#define MP_TOOLS_INPUTS_H

#include <mp/reader.h>

/* No name, or "-", is standard input. Skips, with a line on stderr, a tail that a glob caught.
 * Shows progress on a terminal. Returns EXIT_DONE and a started reader, or says why not and
 * returns the exit code. */
int inputs_open(char *const *names, size_t count, bool use_index, mp_reader **reader);

/* Says why a call on the reader failed. Returns the exit code. */
int inputs_failed(const mp_reader *reader);

/* Call when reading is over. Prints a line for each unfinished or corrupt input, and returns the
 * exit code that the inputs call for. */
int inputs_verdict(mp_reader *reader, bool strict);

#endif
