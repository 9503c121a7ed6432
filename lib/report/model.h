/* A report, as a view fills it and a format renders it. Neither knows the other.
 *
 * Texts are raw: a format escapes them. They belong to the report, to its names or to its readers,
 * which must outlive it. After a failed allocation `failed` is set and the calls here do nothing,
 * so a view need not check each of them. */
#ifndef MP_REPORT_MODEL_H
#define MP_REPORT_MODEL_H

#include "lib/base/vector.h"
#include "lib/report/history.h"
#include "lib/report/modules.h"
#include "lib/report/sources.h"
#include "lib/symbols/names.h"

typedef enum {
    MP_VALUE_NONE,
    MP_VALUE_TEXT,
    MP_VALUE_ID,
    MP_VALUE_COUNT,
    MP_VALUE_BYTES,
    MP_VALUE_TIME,
    MP_VALUE_DURATION
} mp_value_type;

typedef struct {
    uint64_t number;
    const char *text;
    mp_value_type type;
    mp_value_type would_be; /* if there is no value */
    int sign;               /* of a change: 1 or -1, with the number its size; otherwise 0 */
    bool only_for_programs; /* in a table, people see an empty cell */
} mp_value;

typedef struct {
    const char *key;    /* for programs; NULL if the column is only for people */
    const char *title;  /* for people; NULL if the column is only for programs */
    mp_value_type type; /* of its first cell, whether or not that has a value */
} mp_column;

/* For people, a row ends in its label and place. Programs get the same from columns. */
typedef struct {
    const char *label, *place; /* either may be NULL */
    const char *remark;        /* a warning about this row, or NULL */
    const char *source;        /* the text of its line, or NULL */
    uint64_t weight;           /* its part of the table's `whole` */
    uint32_t stack;            /* the heaviest named stack behind it, or 0 */
    uint32_t stacks;           /* how many there are */
    uint32_t depth;            /* in a tree, whose rows are in depth-first order */
    bool first, last;          /* among its siblings */
} mp_row;

enum { MP_MOST_COLUMNS = 16 };

typedef struct {
    const char *key, *title; /* the title may be NULL */
    const char *label_title;
    mp_column columns[MP_MOST_COLUMNS];
    size_t column_count;
    MP_VECTOR(mp_row) rows;
    MP_VECTOR(mp_value) cells;    /* row by row */
    uint64_t whole;               /* if not 0, people see each row's share of it */
    const char *footer;           /* what was left out, or NULL */
    const char *legend, *caption; /* sentences for people to go under it, or NULL */
    bool only_for_programs;
    bool beside_profile; /* its sites tell what no graph of the profile does */
    bool places_line_up;
    bool tree;
    bool bars;    /* people see a bar for each row's weight */
    bool callers; /* people see the callers of each row's site */
} mp_grid;

typedef struct {
    const char *key;
    mp_value value;
} mp_fact;

/* The facts again, in words. */
typedef struct {
    const char *label, *text;
    bool alarming;
} mp_line;

/* What one named stack accounts for; the profile lists each stack once for each root. */
typedef struct {
    const char *root; /* the process or thread, if the report is by those; else NULL */
    uint32_t stack;
    uint64_t bytes, blocks;
    uint64_t bytes_before, blocks_before; /* in a comparison */
    float variance, variance_before;      /* of the bytes */
} mp_sample;

typedef struct {
    uint64_t time, span;
    uint32_t pid;
    const char *text; /* a mark's name, or a gap's cause */
} mp_moment;

typedef MP_VECTOR(mp_moment) mp_moments;

#define MP_QUALITIES(X)                                                           \
    X(MP_QUALITY_COMPLETE, "complete") /* nothing was lost or missed */           \
    X(MP_QUALITY_PARTIAL, "partial")   /* memory is known to be missed */         \
    X(MP_QUALITY_SAMPLED, "sampled")                                              \
    X(MP_QUALITY_CULLED, "culled")                                                \
    X(MP_QUALITY_COMPACTED, "compacted")                                          \
    X(MP_QUALITY_EXCERPT, "excerpt")                                              \
    X(MP_QUALITY_CUT, "cut")         /* the end of a stream or file is missing */ \
    X(MP_QUALITY_DAMAGED, "damaged") /* something else is */                      \
    X(MP_QUALITY_REPAIRED, "repaired")                                            \
    X(MP_QUALITY_HEALED, "healed") /* damaged bytes were rebuilt */

#define MP_ENUMERATOR(name, text) name,
typedef enum { MP_QUALITIES(MP_ENUMERATOR) MP_QUALITY_KINDS } mp_quality;
#undef MP_ENUMERATOR

typedef struct mp_history mp_history;

enum { MP_MOST_GRIDS = 12 };

typedef struct mp_report {
    const char *view;
    const char *memory;  /* the kind: "heap", "pool", "anonymous", "file" or "all" */
    const char *measure; /* what the profile holds: "peak", "leaked" and so on */
    const mp_names *names;
    mp_source_rules sources;
    uint64_t origin, start, end; /* the time from which seconds count, and the range */
    unsigned decimals;           /* that times need */
    bool by_count;               /* ranked by blocks, not bytes */
    bool by_function;            /* so a graph joins the lines of every function */
    bool comparison;             /* the profile has values from before */
    bool quality[MP_QUALITY_KINDS];
    mp_sentences notices;  /* on what the numbers miss */
    mp_sentences overruns; /* one for each budget that failed */
    MP_VECTOR(mp_fact) facts;
    MP_VECTOR(mp_line) lines;
    size_t lead_lines;        /* if not 0, only so many come before the first table */
    size_t closing_line;      /* if not 0, the number of one that comes after the last table */
    bool has_own_profile;     /* which no history of a replay could give */
    bool leads_with_resident; /* since the requested bytes would mislead */
    mp_grid grids[MP_MOST_GRIDS];
    size_t grid_count;
    const mp_grid *main_grid; /* for a format that holds one table; NULL means the facts */
    MP_VECTOR(mp_sample) profile;
    MP_VECTOR(mp_point) series;
    uint64_t memory_limit; /* of the processes' cgroup, or 0 */
    bool ran_out_of_memory;
    mp_moments marks, gaps;
    mp_history *history;       /* only after mp_history_add */
    mp_report_modules modules; /* only after mp_modules_add */
    bool has_unseen;           /* in its range, whether or not it is counted */
    bool failed;
    struct mp_report *all; /* only after mp_view_add_all */
    MP_VECTOR(char *) texts;
} mp_report;

void mp_report_free(mp_report *report);

/* The limit, if it belongs in a chart whose highest RSS is this; else 0. */
static inline uint64_t mp_report_drawn_limit(const mp_report *report, uint64_t rss)
{
    return report->ran_out_of_memory || report->memory_limit / 2 <= rss ? report->memory_limit : 0;
}

/* The kind of memory, as people read it: "heap", "total", "pool" and so on. */
const char *mp_memory_word(const mp_report *report);

/* Lists the names of the qualities that hold, and gives their number. */
size_t mp_report_qualities(const mp_report *report, const char *names[MP_QUALITY_KINDS]);

/* Text that lives as long as the report. */
const char *mp_report_text(mp_report *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A time as people see it: "12.500 s". */
const char *mp_report_time(mp_report *report, uint64_t time);

/* Appends an item to a vector, or sets `failed`. */
#define MP_REPORT_ADD(report, vector, ...)                    \
    do {                                                      \
        if (MP_APPEND(vector))                                \
            (vector).items[(vector).count - 1] = __VA_ARGS__; \
        else                                                  \
            (report)->failed = true;                          \
    } while (0)

void mp_report_fact(mp_report *report, const char *key, mp_value value);
void mp_report_line(mp_report *report, const char *label, const char *text);

/* Adds a notice, unless the same one is there. */
void mp_report_notice(mp_report *report, const char *text);
#define MP_NOTICE(report, ...) mp_report_notice(report, mp_report_text(report, __VA_ARGS__))

mp_grid *mp_report_grid(mp_report *report, const char *key, const char *title);

/* A row is a call of mp_report_row, then one of mp_report_cell for each column. The first row
 * defines the columns; if there may be none, add a blank one and call mp_grid_clear. */
void mp_report_row(mp_report *report, mp_grid *grid, mp_row row);
void mp_report_cell(mp_report *report, mp_grid *grid, const char *key, const char *title,
                    mp_value value);
void mp_grid_clear(mp_grid *grid);

static inline mp_value mp_number(mp_value_type type, uint64_t number)
{
    return (mp_value){.type = type, .number = number};
}

/* As mp_number, but 0 means that there is no value. */
static inline mp_value mp_known(mp_value_type type, uint64_t number)
{
    return (mp_value){.type = number ? type : MP_VALUE_NONE, .would_be = type, .number = number};
}

static inline mp_value mp_change(mp_value_type type, uint64_t before, uint64_t after)
{
    return (mp_value){.type = type,
                      .number = after > before ? after - before : before - after,
                      .sign = MP_ORDER(after, before)};
}

static inline mp_value mp_text(const char *text)
{
    return (mp_value){.type = text && *text ? MP_VALUE_TEXT : MP_VALUE_NONE,
                      .would_be = MP_VALUE_TEXT,
                      .text = text};
}

/* "complete, sampled". */
enum { MP_QUALITY_TEXT_SIZE = 112 };
void mp_quality_text(char text[MP_QUALITY_TEXT_SIZE], const mp_report *report);

#endif
