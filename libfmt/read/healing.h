/* Heals an input, by laying patches over its file (format.md, 10). Audits then read the healed
 * bytes. The report and the evidence go on describing the damage in the stored ones. */
#ifndef MP_LIBFMT_READ_HEALING_H
#define MP_LIBFMT_READ_HEALING_H

#include "libfmt/read/state.h"

/* Whether the input's last audit found what healing may mend. */
bool mp_healing_is_called_for(const mp_reader *reader, const mp_input *input);

/* Applies one more patch, and sets *changed, if any way of healing has something to add. An audit
 * must follow. Other inputs are used only `with_copies`. */
mp_status mp_healing_step(mp_reader *reader, mp_input *input, bool with_copies, bool *changed);

/* Call after each audit, to complete the report and the evidence. */
void mp_healing_report(mp_input *input);

/* The bytes as they are stored. */
const mp_file *mp_healing_stored_file(const mp_input *input);

#endif
