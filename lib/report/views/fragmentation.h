/* What reports say of the allocator's spare memory. All need an account with MP_ACCOUNT_SPLITS. */
#ifndef MP_REPORT_VIEWS_FRAGMENTATION_H
#define MP_REPORT_VIEWS_FRAGMENTATION_H

#include "lib/report/views/groups.h"

/* Whether filters may hide sites, though their blocks are in the account. */
static inline bool mp_spare_is_filtered(const mp_pass *pass)
{
    return pass->query->tids.count || pass->query->functions.count;
}

/* Whether the part that is not known may hold blocks, beyond those that samples stand for. */
static inline bool mp_spare_may_be_live(const mp_pass *pass)
{
    return pass->residence->account.hides_blocks;
}

/* spare_figures.c */
void mp_spare_facts(mp_pass *pass);
void mp_spare_lines(mp_pass *pass);
void mp_spare_add_table(mp_pass *pass);

/* Whether so many bytes matter beside all that was in RAM. */
bool mp_spare_matters(const mp_pass *pass, double bytes);

/* The anonymous memory in which no block was recorded. */
double mp_spare_left_out(const mp_pass *pass);

/* "--at=1.250", for a reader to type. */
const char *mp_spare_at_option(mp_report *report, uint64_t time);

/* The largest part, to follow "the largest cause is". */
const char *mp_spare_cause_text(mp_pass *pass);

/* spare_sites.c: sites with their `amount` of one kind of spare memory, and what they `requested`.
 */
typedef enum { MP_KEPT_PINNED, MP_KEPT_ROUNDING, MP_KEPT_BENEATH } mp_kept;
void mp_spare_rank(mp_groups *groups, mp_pass *pass, mp_kept kept, bool profile);

typedef struct {
    const char *name;    /* NULL if no site is known to have any */
    uint64_t bytes, all; /* its own, and those of all sites */
    uint64_t size, slot; /* as in mp_site_spare */
} mp_spare_leader;

mp_spare_leader mp_spare_find_leader(mp_pass *pass, mp_kept kept);

/* lasting.c, for a summary's own pass, which needs no account. Zeros if the spells are short. */
mp_spare_spells mp_lasting_find(const mp_pass *pass);

/* Frees the summary's replay to make room for another. NULL if that shows little; otherwise it may
 * set the bytes that the sentence explains. */
const char *mp_lasting_describe(mp_pass *summary, mp_spare_spells spells, uint64_t *explained);

/* remedy.c: adds the facts, and the closing line. */
void mp_remedy_add(mp_pass *pass);

#endif
