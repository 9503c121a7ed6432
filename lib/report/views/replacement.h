/* A capture that began late does not show the blocks that were there before it, so a program that
 * only replaces those seems to grow. Two things tell otherwise: the frees of older blocks, whose
 * number is known though their sizes are not, and RSS. */
#ifndef MP_REPORT_VIEWS_REPLACEMENT_H
#define MP_REPORT_VIEWS_REPLACEMENT_H

#include "lib/report/views/rising.h"

/* Takes from the rising movers what only replaced older blocks, and gives its bytes. A mover that
 * did so in part gets that part added to its `before`. */
uint64_t mp_replacement_deduct(const mp_readings *readings, mp_movers *movers);

/* Adds a fact and a line on how much of the leaks is such, if any is. */
void mp_replacement_describe_leaks(mp_pass *pass);

#endif
