/* Prints what was learnt of one file. */
#ifndef MP_TOOLS_MPCHECK_VERDICT_H
#define MP_TOOLS_MPCHECK_VERDICT_H

#include "lib/diagnose/checkup.h"

void print_text(const mp_checkup *check);
void print_json(const mp_checkup *check);

#endif
