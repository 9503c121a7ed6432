/* What a reader knows beyond its public reports, for diagnosis and repair. Not installed. */
#ifndef MP_LIBFMT_EVIDENCE_H
#define MP_LIBFMT_EVIDENCE_H

#include "libfmt/rules.h"

#include <mp/reader.h>

typedef enum { MP_WRAPPER_NONE, MP_WRAPPER_GZIP, MP_WRAPPER_LZ4, MP_WRAPPER_ZSTD } mp_wrapper;

/* The command that packs and unpacks it. NULL for MP_WRAPPER_NONE. */
const char *mp_wrapper_name(mp_wrapper wrapper);

#define MP_FOREIGN_FORMATS(X) \
    X(MEMRAY, "memray")       \
    X(HEAPTRACK, "heaptrack") \
    X(MASSIF, "massif")       \
    X(PERF, "perf")           \
    X(XZ, "xz")               \
    X(BZIP2, "bzip2")         \
    X(ZIP, "zip")             \
    X(TAR, "tar")             \
    X(ELF, "ELF")             \
    X(TAIL, "tail")           \
    X(PACKED_TWICE, "twice compressed")

#define MP_FOREIGN_ENUMERATOR(name, text) MP_FOREIGN_##name,
typedef enum { MP_FOREIGN_NONE, MP_FOREIGN_FORMATS(MP_FOREIGN_ENUMERATOR) } mp_foreign;
#undef MP_FOREIGN_ENUMERATOR

/* NULL for MP_FOREIGN_NONE. */
const char *mp_foreign_name(mp_foreign format);

enum { MP_DAMAGE_LISTED = 16, MP_WRITER_SHOWN = 128 };

/* Unreadable bytes or a dropped record; with length 0, a rule broken by a record that is kept, or
 * a missing signature. What merely follows from earlier damage in the segment, such as a wrong
 * count in its seal, is not listed, and neither is a missing seal. mp_rule_error names the rule. */
typedef struct {
    uint64_t offset, length;
    mp_rule rule;
} mp_damage;

enum { MP_HEALED_BY_PARITY = 1, MP_HEALED_BY_COPY = 2, MP_HEALED_BY_FLIP = 4 };

typedef struct {
    bool has_parity;
    unsigned ways;             /* those above that have healed something */
    uint64_t records, events;  /* that were given back, PARITY and SEAL records aside */
    uint64_t unreadable_bytes; /* that are left */
    const char *obstacle;      /* the id of a rule that keeps a group from being healed, or NULL */
} mp_healing_evidence;

/* Offsets count unpacked bytes, as they are stored: the damage is that from before healing. */
typedef struct {
    mp_wrapper wrapper;
    /* MP_TRUNCATED if the wrapper is cut, MP_CORRUPT if it is damaged. Where the unpacked bytes
     * have no verdict as bad, that is the input's, with the rule "file.wrapper". */
    mp_status wrapper_status;
    mp_foreign foreign;

    char writer[MP_WRITER_SHOWN]; /* of the first FILE record, in any version; cut to fit */
    uint64_t file_id;             /* of the last FILE record */
    uint8_t version;              /* of the last sound header, or 0 if there is none */

    uint64_t segments;

    mp_damage damage[MP_DAMAGE_LISTED]; /* the first ones, in order */
    uint64_t damage_count;              /* of all */

    uint64_t bytes_short; /* of what a seal says stands before it; the last that is */

    /* What stands before the first damage; the whole input if it has none. */
    uint64_t good_bytes, good_events;

    /* A stream's numbers jump with no unreadable bytes to explain it, or step back. */
    bool records_missing, records_repeated;

    mp_healing_evidence healing;
} mp_evidence;

/* Lives as long as the reader, and changes when the input's report does. */
const mp_evidence *mp_reader_evidence(const mp_reader *reader, size_t input);

/* Reads the input's unpacked bytes, with their damage, of which its report gives the size. */
mp_status mp_reader_read_bytes(mp_reader *reader, size_t input, void *buffer, size_t size,
                               uint64_t offset);

/* How closely an input has been checked. MP_CHECK_HASHES is the spec's "hashes only", and what
 * adding does unless use_index is set. */
typedef enum { MP_CHECK_INDEX, MP_CHECK_HASHES, MP_CHECK_ALL } mp_check;

/* Inputs added from now on get this check at once. With MP_CHECK_ALL, mp_reader_verify has nothing
 * left to do, which saves a pass over the file. */
void mp_reader_check_on_add(mp_reader *reader, mp_check check);

/* Checks each input that has had a lesser check. mp_reader_verify is this with MP_CHECK_ALL. */
mp_status mp_reader_check(mp_reader *reader, mp_check check);

/* Lets large records be decoded on up to so many threads, the caller's included. The results are
 * the same. The reader's allocator must then be thread-safe, and no child of a fork may use it. */
void mp_reader_use_threads(mp_reader *reader, unsigned threads);

/* Closes the descriptors of inputs that were added by path. They are opened again when needed. */
void mp_reader_close_paths(mp_reader *reader);

/* Inputs then give only what is intact as they stand. */
void mp_reader_never_heal(mp_reader *reader);

/* While set, an input that is added is decoded and not healed, and gives only what stands before
 * its first damage. Its report still covers all of it, and the streams that are left out count as
 * missing. */
void mp_reader_stop_at_damage(mp_reader *reader, bool stop);

/* Adds, as one more input, whole records with no signature or seal, such as mp_tail_fold gives.
 * Their streams need not start at record 0. The bytes must outlive the reader. */
mp_status mp_reader_add_records(mp_reader *reader, const void *records, size_t size,
                                const char *name);

/* Definitions that are loaded from now on may leave out the stacks whose ids are above `most`.
 * A parent's id is below its child's. Those from 2^31 on, a keeper's few samples, always stay. */
void mp_reader_limit_stacks(mp_reader *reader, uint32_t most);

/* The lowest defined frame id above `id`, or 0. Needs the stream's definitions. */
uint32_t mp_reader_next_frame(const mp_reader *reader, size_t stream, uint32_t id);

/* Whether the inputs give a record of the stream, and whether one is an END that is not folded.
 * Like the calls above, but for mp_reader_check, these do not need mp_reader_start. */
bool mp_reader_has_stream(const mp_reader *reader, uint64_t id);
bool mp_reader_has_own_end(const mp_reader *reader, uint64_t id);

#endif
