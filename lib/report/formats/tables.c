/* Tables for people: numbers on the left, where they line up, and names in the room that is left.
 */
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/report/formats/page.h"
#include "lib/symbols/frames.h"
#include "libfmt/times.h"

#include <inttypes.h>
#include <string.h>

enum { GAP = 2, SHARE_WIDTH = 6, BAR_WIDTH = 30, CALLERS_SHOWN = 3, NARROWEST_LABEL = 16 };

typedef struct {
    const mp_grid *grid;
    size_t ends[MP_MOST_COLUMNS]; /* the column after each, or 0 if it is not shown */
    size_t share_end, label_start, place_start;
    uint64_t heaviest;
    MP_VECTOR(uint32_t) levels; /* of a tree: how far each depth is indented */
    MP_VECTOR(bool) open;       /* whether a line still runs down each level */
} layout;

typedef struct {
    char text[MP_TIME_TEXT_SIZE];
} cell_text;

static cell_text spell(const mp_report *report, mp_value value)
{
    cell_text cell = {""};
    if (value.only_for_programs)
        return cell;
    const char *sign = value.sign < 0 ? "-" : value.sign ? "+" : "";
    if (value.type == MP_VALUE_TEXT)
        snprintf(cell.text, sizeof cell.text, "%s", value.text);
    else if (value.type == MP_VALUE_ID)
        snprintf(cell.text, sizeof cell.text, "%" PRIu64, value.number);
    else if (value.type == MP_VALUE_COUNT || value.type == MP_VALUE_BYTES)
        snprintf(cell.text, sizeof cell.text, "%s%s", sign,
                 (value.type == MP_VALUE_COUNT ? mp_text_count : mp_text_bytes)(value.number).text);
    else if (value.type == MP_VALUE_TIME || value.type == MP_VALUE_DURATION)
        mp_time_seconds(cell.text, value.number, value.type == MP_VALUE_TIME ? report->origin : 0,
                        report->decimals);
    return cell;
}

/* Empty columns are left out, and so are the last ones if names would have no room. */
static layout lay_out(mp_page *page, const mp_grid *grid)
{
    layout table = {.grid = grid};
    size_t end = 0, last = page->style->width ? page->style->width : SIZE_MAX;
    size_t reserved = grid->bars ? 0 : GAP + NARROWEST_LABEL;
    for (size_t i = 0; i < grid->column_count; i++) {
        size_t width = 0;
        for (size_t row = 0; row < grid->rows.count && grid->columns[i].title; row++) {
            cell_text cell = spell(page->report, grid->cells.items[row * grid->column_count + i]);
            width = MP_HIGHER(width, strlen(cell.text));
        }
        if (!width)
            continue;
        width = GAP + MP_HIGHER(width, strlen(grid->columns[i].title));
        if (end && end + width + reserved > last)
            break;
        table.ends[i] = end += width;
    }
    if (grid->whole && end + GAP + SHARE_WIDTH + reserved <= last)
        table.share_end = end += GAP + SHARE_WIDTH;
    table.label_start = end + GAP;
    for (size_t row = 0; row < grid->rows.count; row++)
        table.heaviest = MP_HIGHER(table.heaviest, grid->rows.items[row].weight);
    for (size_t row = 0; row < grid->rows.count && grid->places_line_up; row++) {
        size_t start = table.label_start + mp_page_measure(page, grid->rows.items[row].label) + GAP;
        table.place_start = MP_HIGHER(table.place_start, start);
    }
    return table;
}

static void put_titles(mp_page *page, const layout *table)
{
    for (size_t i = 0; i < table->grid->column_count; i++)
        if (table->ends[i])
            mp_page_right(page, INK_FAINT, table->grid->columns[i].title, table->ends[i]);
    if (table->share_end)
        mp_page_right(page, INK_FAINT, "SHARE", table->share_end);
    mp_page_skip_to(page, table->label_start);
    mp_page_put(page, INK_FAINT, table->grid->label_title ? table->grid->label_title : "");
    mp_page_end_line(page);
}

/* When both do not fit, the place keeps up to half of the room. */
static void put_name(mp_page *page, mp_ink ink, const char *label, const char *place)
{
    size_t room = mp_page_room(page),
           kept = place && *place ? mp_page_measure(page, place) + GAP : 0;
    (*label == '/' ? mp_page_fit_end : mp_page_fit)(page, ink, label,
                                                    room - MP_LOWER(kept, room / 2));
    mp_page_skip_to(page, page->column + GAP);
    mp_page_fit_end(page, ink == INK_FAINT ? INK_FAINT : INK_CYAN, place ? place : "", SIZE_MAX);
}

static void put_frame(mp_page *page, size_t column, mp_ink ink, const char *word, uint32_t id)
{
    const mp_named_frame *frame = mp_names_frame(page->report->names, id);
    char place[300] = "";
    if (frame->line)
        snprintf(place, sizeof place, "%.255s:%" PRIu32,
                 mp_names_short_file(page->report->names, frame), frame->line);
    else if (*frame->function)
        snprintf(place, sizeof place, "%.255s", mp_base_name(frame->module));
    mp_page_skip_to(page, column);
    mp_page_put(page, INK_FAINT, word);
    mp_page_skip_to(page, page->column + 1);
    put_name(page, ink, frame->label, place);
    mp_page_end_line(page);
}

/* Whether a stack holds only what starts a program or a thread: the C library's frames, perhaps
 * under the program's entry point. */
static bool is_start_up(const mp_names *names, uint32_t stack)
{
    bool any = false;
    for (const mp_named_stack *at = mp_names_stack(names, stack); at->depth;
         at = mp_names_stack(names, at->parent)) {
        if (!mp_is_runtime_module(mp_names_frame(names, at->frame)->module))
            return any && at->depth == 1;
        any = true;
    }
    return true;
}

static void put_callers(mp_page *page, const layout *table, const mp_row *row)
{
    const mp_names *names = page->report->names;
    size_t column = table->label_start + GAP;
    bool whole = page->style->whole_stacks;
    uint32_t site = mp_stack_from_headline(names, row->stack), stack = whole ? row->stack : site;
    for (unsigned shown = 0; stack && (whole || shown < CALLERS_SHOWN);) {
        const mp_named_stack *named = mp_names_stack(names, stack);
        if (stack != site || (whole && site != row->stack)) {
            put_frame(page, column, stack == site ? INK_PLAIN : INK_FAINT,
                      stack == row->stack ? "  in" : "from", named->frame);
            shown++;
        }
        stack = !whole && is_start_up(names, named->parent) ? 0 : named->parent;
    }
    if (row->stack && row->stacks > 1) {
        char text[64];
        snprintf(text, sizeof text, "and by %s other path%s", mp_text_count(row->stacks - 1).text,
                 mp_text_plural(row->stacks - 1));
        mp_page_skip_to(page, column);
        mp_page_put(page, INK_FAINT, text);
        mp_page_end_line(page);
    }
}

/* An only child stays under its parent, so that long chains of calls take no room. */
static void put_branches(mp_page *page, layout *table, const mp_row *row)
{
    bool unicode = page->style->unicode, branch = row->depth && !(row->first && row->last);
    if (!MP_EXTEND(table->levels, (size_t)row->depth + 1) ||
        !MP_EXTEND(table->open, (size_t)row->depth + 1)) {
        page->failed = true;
        return;
    }
    uint32_t level = row->depth ? table->levels.items[row->depth - 1] + branch : 0;
    size_t most = MP_LOWER(mp_page_room(page), mp_page_width(page)) / 4;
    table->levels.items[row->depth] = level;
    if (branch)
        table->open.items[level] = !row->last;
    for (uint32_t i = level > most ? level - (uint32_t)most + 1 : 1; i <= level; i++) {
        size_t next = page->column + 2;
        if (i == level && branch)
            mp_page_put(page, INK_FAINT, row->last ? unicode ? "└" : "`" : unicode ? "├" : "+");
        else if (table->open.items[i])
            mp_page_put(page, INK_FAINT, unicode ? "│" : "|");
        mp_page_skip_to(page, next);
    }
}

static void put_bar(mp_page *page, const layout *table, uint64_t weight)
{
    char bar[BAR_WIDTH * sizeof "■" + 1] = "", *end = bar;
    double room = (double)MP_LOWER(mp_page_room(page), BAR_WIDTH);
    int length = weight ? (int)(room * (double)weight / (double)table->heaviest + 0.5) : 0;
    while (length-- > 0)
        end = stpcpy(end, page->style->unicode ? "■" : "#");
    mp_page_put(page, INK_CYAN, bar);
}

static void put_row(mp_page *page, layout *table, size_t index)
{
    const mp_grid *grid = table->grid;
    const mp_row *row = &grid->rows.items[index];
    for (size_t i = 0; i < grid->column_count; i++) {
        mp_value value = grid->cells.items[index * grid->column_count + i];
        mp_ink ink = value.sign > 0 ? INK_RED : value.sign ? INK_GREEN : INK_PLAIN;
        if (table->ends[i])
            mp_page_right(page, ink, spell(page->report, value).text, table->ends[i]);
    }
    if (table->share_end) {
        char share[32];
        snprintf(share, sizeof share, "%.1f%%", 100.0 * (double)row->weight / (double)grid->whole);
        mp_page_right(page, INK_PLAIN, share, table->share_end);
    }
    mp_page_skip_to(page, table->label_start);
    if (grid->tree)
        put_branches(page, table, row);
    if (grid->bars)
        put_bar(page, table, row->weight);
    if (grid->places_line_up) {
        mp_page_put(page, INK_PLAIN, row->label);
        mp_page_skip_to(page, table->place_start);
        mp_page_put(page, INK_CYAN, row->place);
    } else if (row->label) {
        put_name(page, grid->callers || (grid->tree && !row->depth) ? INK_BOLD : INK_PLAIN,
                 row->label, row->place);
    }
    mp_page_end_line(page);
    if (row->source) {
        mp_page_skip_to(page, table->label_start + GAP);
        mp_page_put(page, INK_FAINT, page->style->unicode ? "│ " : "| ");
        mp_page_put(page, INK_PLAIN, row->source);
        mp_page_end_line(page);
    }
    if (row->remark) {
        mp_page_skip_to(page, table->label_start + GAP);
        mp_page_wrap(page, INK_YELLOW, row->remark);
    }
    if (grid->callers)
        put_callers(page, table, row);
}

void mp_page_grid(mp_page *page, const mp_grid *grid)
{
    if (!grid->rows.count || grid->only_for_programs)
        return;
    layout table = lay_out(page, grid);
    mp_page_end_line(page);
    if (grid->title)
        mp_page_wrap(page, INK_BOLD, grid->title);
    put_titles(page, &table);
    for (size_t i = 0; i < grid->rows.count && !page->failed && !ferror(page->out); i++) {
        if (i && grid->tree && !grid->rows.items[i].depth)
            mp_page_end_line(page);
        put_row(page, &table, i);
    }
    if (grid->footer) {
        mp_page_skip_to(page, table.label_start);
        mp_page_put(page, INK_FAINT, grid->footer);
        mp_page_end_line(page);
    }
    const char *const sentences[] = {grid->legend, grid->caption};
    for (size_t i = 0; i < sizeof sentences / sizeof *sentences; i++) {
        if (sentences[i]) {
            mp_page_skip_to(page, GAP);
            mp_page_wrap(page, INK_FAINT, sentences[i]);
        }
    }
    free(table.levels.items);
    free(table.open.items);
}
