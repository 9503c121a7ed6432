/* One replay of one subject, with the query's filters and names: what every view works from. */
#ifndef MP_REPORT_VIEWS_PASS_H
#define MP_REPORT_VIEWS_PASS_H

#include "lib/base/map.h"
#include "lib/heap/coverage.h"
#include "lib/heap/replay/replay.h"
#include "lib/heap/resident/account.h"
#include "lib/heap/resident/spare_history.h"
#include "lib/heap/resident/unseen.h"
#include "lib/report/views/query.h"
#include "lib/symbols/runtimes.h"
#include "lib/symbols/startup.h"
#include "lib/symbols/suppressor.h"

/* What a summary keeps for its line on why RSS and the heap differ. */
typedef struct {
    uint64_t rss, heap; /* both 0 unless they are far apart */
    bool several_processes;
    bool is_slight; /* worth a line only if it changes the first table */
    uint64_t peak_rss;
    /* The largest site at the heap's peak. */
    size_t top_stream;
    uint32_t top_stack;
    uint64_t top_bytes;
    size_t fact;            /* its place in the report */
    mp_spare_spells spells; /* zeros unless RSS is far above the heap for long */
} mp_divergence;

/* The resident pages of one moment, as a replay finds or accounts for them. */
typedef struct mp_residence mp_residence;
struct mp_residence {
    mp_survey survey;
    mp_account account;
    mp_spare_history history; /* of a survey, if the view takes its readings */
    /* While surveying one process: the resident part of its anonymous mappings at the moment, or 0
     * if only an account can tell, and the time of its latest unmapping. */
    uint64_t anonymous, unmapped;
    bool surveying;     /* or else accounting */
    mp_residence *next; /* another that rides on the same replay; views see only the first */
};

typedef struct mp_lifetimes mp_lifetimes;

struct mp_pass {
    const mp_query *query;
    const mp_subject *subject;
    mp_report *report;
    mp_reader *reader;
    mp_replay *replay; /* the tag of each site is its named stack */
    const mp_ledger *ledger;
    mp_status status;    /* the first failure, after which the replay stands still */
    uint64_t start, end; /* the part of the range in which something ran; start <= end */
    uint64_t tick;       /* the finest */
    bool sampled, culled;
    bool shows_leaks; /* so that the notices on them are due */
    bool finished;    /* the whole range has been replayed, so the reader is free */
    bool names_late;
    size_t named_sites; /* if so, how many have their tags */
    bool *counted;
    mp_suppressor suppressor;   /* gives each site its `suppression` */
    mp_startup_finder startup;  /* and its `startup` */
    mp_runtime_finder runtimes; /* and its `kept_by` */
    uint64_t search_near;       /* as in mp_replay_options */
    mp_residence *residence;    /* NULL unless the view looks at resident pages */
    mp_unseen *unseen;          /* NULL unless the query needs it */
    mp_lifetimes *lifetimes;    /* NULL unless the view watches them, with this: */
    void (*block_ended)(void *pass, const mp_lifetime *lifetime);
    mp_coverage coverage; /* after mp_quality_assess */
    mp_divergence divergence;
    /* If set, it is called as the replay's `observe` is. */
    mp_status (*watch)(mp_pass *pass, size_t stream, const mp_event *event);
    unsigned account_flags;                       /* for the accounts that are begun from now on */
    MP_VECTOR(bool) wanted_stacks, wanted_frames; /* the named ones that match --function */
    MP_VECTOR(mp_amount) left_earlier; /* each site's leaks before the time of mp_pass_run_at */
};

/* Whatever the status after mp_pass_begin, call mp_pass_end. */
void mp_pass_begin(mp_pass *pass, const mp_query *query, size_t subject, mp_report *report);
mp_status mp_pass_end(mp_pass *pass);

/* Goes on after mp_reader_refresh, for another report. The status is MP_END if it cannot. */
void mp_pass_refresh(mp_pass *pass, mp_report *report);

/* Makes room for another pass. Only the status and the surveys of this one remain of use. */
void mp_pass_free_replay(mp_pass *pass);

/* Replaces a replay that was freed before it had run. */
void mp_pass_begin_replay(mp_pass *pass);

/* For a view that needs no site's tag before mp_pass_run_all. Naming sites together, and not
 * between the events, keeps both jobs in the cache. */
void mp_pass_name_late(mp_pass *pass);

/* Each replays further, and gives false after a failure: up to a time, through the whole range, or
 * through all the events of one time. */
bool mp_pass_run(mp_pass *pass, uint64_t until);
bool mp_pass_run_all(mp_pass *pass);
bool mp_pass_run_at(mp_pass *pass, uint64_t time);

/* The shortest of 1, 2, 5, 10, 20... ns that is no less than a tick, and of which `most` cover the
 * range. */
uint64_t mp_pass_round_interval(const mp_pass *pass, unsigned most);

const mp_stream_header *mp_pass_header(const mp_pass *pass, size_t stream);

/* These texts live as long as the report. */
const char *mp_pass_string(mp_pass *pass, size_t stream, uint32_t id);
const char *mp_pass_command(mp_pass *pass, size_t stream);
const char *mp_pass_process_name(mp_pass *pass, const mp_process *process); /* its title, or that */

/* The views. */
void mp_view_ranking(mp_pass *pass);
void mp_view_leaks(mp_pass *pass);
void mp_view_lost(mp_pass *pass);
void mp_view_lifetimes(mp_pass *pass);
void mp_view_resident(mp_pass *pass);
void mp_view_fragmentation(mp_pass *pass);
void mp_view_summary(mp_pass *pass);
void mp_view_timeline(mp_pass *pass);
void mp_view_growth(mp_pass *pass);
void mp_view_tree(mp_pass *pass);
void mp_view_diff(mp_pass *pass);

/* figures.c: each adds facts and a line. */
void mp_figures_command(mp_pass *pass);
void mp_figures_range(mp_pass *pass);
void mp_figures_measure(mp_pass *pass, mp_measure measure);
void mp_figures_other_memory(mp_pass *pass);

/* set_apart.c: what is no leak, though it was never freed. The second has only what is no growth
 * either. They add nothing if there is none. */
void mp_figures_set_apart(mp_pass *pass);
void mp_figures_startup(mp_pass *pass);
void mp_figures_lost_in_startup(mp_pass *pass);

/* unseen_figures.c */
void mp_figures_unseen_apart(mp_pass *pass);
void mp_figures_unseen_left(mp_pass *pass, const char *advice); /* in RAM at the end */
/* What a finished pass left in RAM that may hide leaks, whether or not its query adds it. */
uint64_t mp_pass_unseen_leaks(mp_pass *pass);

/* rss_figures.c, for a pass that has a survey and a series. The first gives what was in RAM if RSS
 * is far above that, or 0. The second tells what RSS held beyond the peak's table, or gives NULL.
 */
uint64_t mp_figures_rss(mp_pass *pass, size_t processes, uint64_t highest_of_one);
const char *mp_figures_rest_of_rss(mp_pass *pass, size_t processes, uint64_t in_ram);

/* quality.c: states what the capture lacks. */
void mp_quality_assess(mp_pass *pass);
/* "exit 0", "killed by SIGKILL" and so on. */
const char *mp_quality_ending(mp_pass *pass, const mp_process *process);

/* bounds.c: tells of a kill for want of memory, and of a history. */
void mp_bounds_describe(mp_pass *pass);

/* filters.c: adds those that match nothing to the coverage. */
void mp_filters_assess(mp_pass *pass);

/* slices.c: the part of mp_history_add that replays. */
mp_status mp_history_replay(const mp_query *query, mp_report *report);

/* answers.c: the part that follows it. */
mp_status mp_history_add_answers(const mp_query *query, mp_report *report);

/* budgets.c */
bool mp_budgets_given(const mp_query *query);
void mp_budgets_check(mp_pass *pass); /* after mp_quality_assess */
void mp_budgets_list_suppressed(mp_pass *pass);

#endif
