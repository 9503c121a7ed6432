/* Why a reader takes nothing from an input. */
#ifndef MP_DIAGNOSE_REFUSAL_H
#define MP_DIAGNOSE_REFUSAL_H

#include "lib/diagnose/finding.h"

#include <mp/reader.h>

/* For an input that is not a capture, is unsupported or past a limit, or could not be read. */
void mp_refusal_explain(mp_reader *reader, size_t input, mp_error error, mp_check_finding *found);

/* True, with the finding, if the input's first bytes show a transfer as text. */
bool mp_refusal_explain_text_mode(mp_reader *reader, size_t input, mp_check_finding *found);

#endif
