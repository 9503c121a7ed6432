/* Opens the captures named on a command line, and tells the user what is wrong with them. */
#ifndef MP_TOOLS_INPUTS_H
#define MP_TOOLS_INPUTS_H

#include <mp/writer.h>

/* No name, or "-", is standard input. Skips, with a line on stderr, a tail that a glob caught.
 * Shows progress on a terminal. Returns EXIT_DONE and a started reader, or says why not and
 * returns the exit code. */
int inputs_open(char *const *names, size_t count, bool use_index, mp_reader **reader);

/* Says why a call on the reader failed. Returns the exit code. */
int inputs_failed(const mp_reader *reader);

/* Call when reading is over. Prints a line for each unfinished or corrupt input, and returns the
 * exit code that the inputs call for. */
int inputs_verdict(mp_reader *reader, bool strict);

/* The steps of inputs_open, for tools that take their own way between them. */

/* Whether names[index] is worth reading: not a second "-", nor a tail among other names. */
bool inputs_wanted(char *const *names, size_t count, size_t index);

/* True, after a usage error, if this name would make the tool wait on a terminal. */
bool inputs_is_keyboard(const char *name);

mp_status inputs_new_reader(bool use_index, mp_reader **reader);
mp_status inputs_add(mp_reader *reader, const char *name);

/* Copies all that a started reader holds to the open output. Returns the exit code. */
int inputs_copy(mp_reader *reader, const mp_writer_options *options);

/* Decodes all of a started reader's inputs. Says why if that fails, and returns the exit code. */
int inputs_verify(mp_reader *reader);

#endif
