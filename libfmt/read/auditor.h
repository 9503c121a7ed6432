/* Follows the findings in one input and applies the rules that span records. */
#ifndef MP_LIBFMT_READ_AUDITOR_H
#define MP_LIBFMT_READ_AUDITOR_H

#include "libfmt/read/scan.h"

typedef struct {
    uint64_t serial, start;
    mp_segment_totals totals;
    uint64_t index_digest, open_streams;
    uint64_t kept_streams, lowest_kept_id, counted_streams;
    uint32_t streams_in_file_record;
    bool damaged, after_signature, after_seal, after_exec, has_seal, has_file, left_out;
} mp_segment_audit;

typedef struct mp_auditor {
    mp_reader *reader;
    mp_input *input;
    uint64_t serial, fingerprint;
    uint64_t breaks;          /* how often an unbroken run of intact records has ended */
    uint64_t other_landmarks; /* than PARITY records */
    bool records_loss, has_time, out_of_memory;
    bool may_skim; /* after damage, check only hashes: healing will call for another audit */
    mp_missing last_loss;
    mp_segment_audit segment;

    /* For a followed input, whose audit goes on when it has grown. */
    bool can_resume;
    uint64_t offset;                 /* of the first byte not taken */
    uint64_t last_offset, last_hash; /* of the last record's header; the offset is 0 if none */
    size_t found_losses;             /* the input's count before mp_auditor_finish */
} mp_auditor;

/* Clears the input's report and what it gave. */
void mp_auditor_begin(mp_auditor *auditor, mp_reader *reader, mp_input *input, mp_check check);

/* Takes findings in order of offset. A record from an index has no payload. A refusal is no
 * failure here: it is in the verdict. */
mp_status mp_auditor_take(mp_auditor *auditor, const mp_scanned *found);
mp_status mp_auditor_finish(mp_auditor *auditor);

#endif
