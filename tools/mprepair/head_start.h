/* A repair checks every payload, in case one was written wrong, and that is nearly never so. For a
 * large file a child therefore writes the output meanwhile, from what the hashes alone have shown.
 * Its work is kept if the check changes nothing. */
#ifndef MP_MPREPAIR_HEAD_START_H
#define MP_MPREPAIR_HEAD_START_H

#include <mp/writer.h>
#include <sys/types.h>

typedef struct {
    pid_t child;      /* 0 if there is none */
    uint64_t records; /* in all inputs, when it began */
} head_start;

/* Whether this input and the open output call for one. */
bool head_start_pays(const char *input);

/* The reader has started, and has decoded no events: it has no threads yet. */
head_start head_start_begin(mp_reader *reader, const mp_writer_options *options);

/* Whether the output is now written. If not, it is empty. `reader` is the one that has since been
 * verified, or NULL to give up. */
bool head_start_end(head_start *start, const mp_reader *reader);

#endif
