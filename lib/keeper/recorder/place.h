/* The name under which the recorder's file stands, and how one file takes it from another. The next
 * file has no name until it is complete, so a kill leaves nothing else behind. */
#ifndef MP_KEEPER_RECORDER_PLACE_H
#define MP_KEEPER_RECORDER_PLACE_H

#include "lib/session/files.h"

typedef struct {
    int directory;
    int fd; /* the file that has the name */
    char name[NAME_MAX + 1], next_name[NAME_MAX + 1];
    bool next_is_named; /* where the file system has no files without a name */
} mp_place_of_file;

/* Takes over the descriptor. False with errno. */
bool mp_place_open(mp_place_of_file *place, const mp_files *files);

/* False if the user has moved the file away, as one does to save it. */
bool mp_place_is_named(const mp_place_of_file *place);

/* Gives a descriptor, or -1 with errno. */
int mp_place_create_next(mp_place_of_file *place);

/* Puts the next file in place of the other, which it closes. Returns 0 or an errno, which is EEXIST
 * if the name has become somebody else's. */
int mp_place_publish(mp_place_of_file *place, int next);

/* Removes its name, if it has one. The descriptor stays open. */
void mp_place_withdraw(mp_place_of_file *place);

/* What the file has, and may still take of its file system. */
uint64_t mp_place_capacity(const mp_place_of_file *place);

#endif
