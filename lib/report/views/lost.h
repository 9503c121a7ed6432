/* What reports say of searches for lost blocks. */
#ifndef MP_REPORT_VIEWS_LOST_H
#define MP_REPORT_VIEWS_LOST_H

#include "lib/report/views/measures.h"

/* Whether any search that the query covers has ended. */
bool mp_lost_is_known(const mp_pass *pass);

/* lost.c. The figure of lost blocks, for the measure of that name. */
void mp_lost_figures(mp_pass *pass);
/* The figure of leaks, with its parts and what is set apart. */
void mp_lost_figures_of_leaks(mp_pass *pass);
/* What is lost of the leaks of the stacks that rise. */
void mp_lost_figures_of_growth(mp_pass *pass, const mp_leaks *rising);
/* A table for each part of the leaks. If there was a search, people see these in place of `all`. */
void mp_lost_add_tables(mp_pass *pass, mp_grid *all, size_t top);

/* search_notices.c. Why a process was not searched, and what to do. It is the one with the most
 * such bytes. */
const char *mp_search_why_none(mp_pass *pass);
/* Adds a line on when the searches were made, unless all were at the end, and their notices. */
void mp_search_describe(mp_pass *pass);
/* Adds a notice if blocks were not searched, for a report that shows only lost ones. */
void mp_search_warn_of_rest(mp_pass *pass);
void mp_search_warn_of_caution(mp_pass *pass);
/* Why more than `room` further bytes may be lost, or NULL. */
const char *mp_search_doubt(mp_pass *pass, uint64_t room);

#endif
