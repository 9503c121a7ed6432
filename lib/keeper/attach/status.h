/* What /proc says of a process that is to be attached to. An id of 0 is this process. */
#ifndef MP_KEEPER_ATTACH_STATUS_H
#define MP_KEEPER_ATTACH_STATUS_H

#include <stdbool.h>
#include <stdint.h>

/* The last number on a line of its status, or 0. For "NSpid" that is its own number for itself. */
uint64_t mp_status_number(uint32_t id, const char *field);

/* The same for a line in hexadecimal. */
uint64_t mp_status_bits(uint32_t id, const char *field);

/* `kind` is a name in /proc/ID/ns. */
bool mp_shares_namespace(uint32_t id, const char *kind);

/* Whether it sees the files that this process sees, with the same rights. */
bool mp_shares_files(uint32_t id);

/* Whether an absolute path leads to the same file under its root. */
bool mp_sees_same_file(uint32_t id, const char *path);

#endif
