/* Holds the quick check of an EVENTS payload against the decoder. */
#ifndef MP_TESTS_JUDGING_H
#define MP_TESTS_JUDGING_H

#include "libfmt/rules.h"

/* Gives the rule that the raw payload breaks. Aborts unless the two agree, and unless the check,
 * where the processor has it, passes a good payload without the decoder's help. */
mp_rule judge_both_ways(const mp_record *record, const uint8_t *payload);

#endif
