/* What a run's recorder knew beyond the streams of one file (format.md, 4.8). Not installed. */
#ifndef MP_LIBFMT_ROSTER_H
#define MP_LIBFMT_ROSTER_H

#include "lib/base/vector.h"

#include <mp/reader.h>
#include <mp/writer.h>

/* A stream of the run. */
typedef struct {
    uint64_t stream;
    uint64_t start, end; /* the end is 0 if it had not come */
    uint32_t pid;
    const char *path; /* of its file, or NULL; never stored */
} mp_member;

/* As a `note` event. */
typedef struct {
    uint64_t stream; /* 0 if it is about the whole run */
    uint32_t kind;
    const char *text;
} mp_roster_note;

/* That a run was going on, or was over, when a roster was written. */
typedef struct {
    uint64_t run;
    bool over;
} mp_run_status;

/* Starts zeroed. It owns its texts, and takes memory from the C library. */
typedef struct {
    MP_VECTOR(mp_member) members;
    MP_VECTOR(mp_roster_note) notes;
    MP_VECTOR(mp_run_status) statuses;
    mp_arena texts;
} mp_roster;

/* These copy the text, and give false if there is no memory. */
bool mp_roster_add_member(mp_roster *roster, mp_member member);
bool mp_roster_add_note(mp_roster *roster, mp_roster_note note);
void mp_roster_free(mp_roster *roster);

/* Adds what all the inputs of a started reader list, with any repeats. */
mp_status mp_reader_roster(mp_reader *reader, mp_roster *roster);

/* Writes nothing for an empty roster. Not while a stream is open. */
mp_status mp_writer_roster(mp_writer *writer, const mp_roster *roster);

#endif
