/* Keeps readers from seeing half of what is appended to a closed capture. */
#ifndef MP_LIBFMT_INPUT_APPENDING_H
#define MP_LIBFMT_INPUT_APPENDING_H

#include <stdbool.h>
#include <sys/stat.h>

/* For the writer, before and after its write. */
void mp_set_appending(int fd, bool appending);

/* For a reader, with what fstat has just said. Leaves facts from between appends. */
void mp_await_append(int fd, struct stat *facts);

#endif
