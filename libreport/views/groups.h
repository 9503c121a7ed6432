/* Gathers sites into the rows that the query asks for: by line, function, process and so on. */
#ifndef MP_LIBREPORT_VIEWS_GROUPS_H
#define MP_LIBREPORT_VIEWS_GROUPS_H

#include "libreport/views/pass.h"

/* A process or a thread. Between two runs only the name is compared, and the numbers are 0. */
typedef struct {
    uint32_t pid, tid, stream; /* the stream counts from 1 */
    uint32_t rank_plus_one;
    const char *name, *label;
} mp_owner;

/* A site's amounts at first, then a named stack's, then a whole group's. */
typedef struct {
    uint64_t key;
    mp_amount amount, before;
    uint64_t doubtful;
    uint64_t requested, swapped; /* beside a resident amount */
    uint64_t weight;             /* what it is ranked by */
    uint32_t stack, stacks;      /* the heaviest named stack, and how many there are */
    uint32_t owner;              /* an index, where rows are by process or thread */
} mp_group;

/* Zeroed when empty. It may be filled from several passes of one query. */
typedef struct {
    MP_VECTOR(mp_group) entries;
    MP_VECTOR(mp_owner) owners;
    mp_table owner_index;
} mp_groups;

void mp_groups_free(mp_groups *groups);

/* The key of a site's group, with its stack and owner, and no amounts. */
mp_group mp_groups_entry(mp_groups *groups, mp_pass *pass, size_t site);

/* Adds every site's measure, as its `amount` or as its `before`. */
void mp_groups_collect(mp_groups *groups, mp_pass *pass, mp_measure measure, bool before);

/* Leaves an entry for each named stack of each group. */
void mp_groups_merge_stacks(mp_groups *groups, const mp_pass *pass);

/* Copies those entries to the report's profile. */
void mp_groups_add_profile(const mp_groups *groups, mp_pass *pass);

/* Merges stacks, then leaves an entry for each group that has a weight, the heaviest first. */
void mp_groups_rank(mp_groups *groups, const mp_pass *pass);

/* A row is mp_groups_row, the view's own cells, then mp_groups_name_cells. */
void mp_groups_row(const mp_groups *groups, mp_pass *pass, mp_grid *grid, const mp_group *group);
void mp_groups_name_cells(const mp_groups *groups, mp_pass *pass, mp_grid *grid,
                          const mp_group *group);

/* Adds a row for each of the first `top` ranked groups (0: all), with `cells` for its numbers. */
typedef void mp_cell_writer(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context);
void mp_groups_tabulate(const mp_groups *groups, mp_pass *pass, mp_grid *grid, size_t top,
                        mp_cell_writer *cells, void *context);

/* The cells of an amount, and of a change from `before`. */
mp_cell_writer mp_groups_amount_cells, mp_groups_change_cells;

/* A frame's label and place in a row, and its cells, as far as the query's grouping goes. */
void mp_groups_label_frame(mp_pass *pass, uint32_t frame, mp_row *row);
void mp_groups_frame_cells(mp_pass *pass, mp_grid *grid, uint32_t frame, bool blank);
uint32_t mp_groups_frame_key(const mp_query *query, uint32_t frame);

/* ranking.c: a table of one measure. It also becomes the profile if `profile` is set. */
mp_grid *mp_ranking_add(mp_pass *pass, mp_measure measure, const char *key, size_t top,
                        bool profile);

#endif
