#include "lib/report/views/rows.h"

#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/report/views/kinds.h"

#include <inttypes.h>
#include <string.h>

void mp_rows_label_frame(mp_pass *pass, uint32_t frame, mp_row *row)
{
    const mp_named_frame *named = mp_names_frame(pass->query->names, frame);
    const char *file = mp_names_short_file(pass->query->names, named);
    const char *module = mp_base_name(named->module);
    row->label = named->label;
    if (pass->query->by == MP_BY_MODULE)
        row->label = *named->module ? named->module : *named->file ? named->file : "[no module]";
    else if (pass->query->by != MP_BY_FUNCTION && named->line)
        row->place = mp_report_text(pass->report, "%s:%" PRIu32, file, named->line);
    else if (*named->function && !mp_is_import_frame(named))
        row->place = *file ? file : module;
    else if (strcmp(named->label, "import") == 0)
        row->place = "Python's start-up";
}

const char *mp_rows_site_text(mp_pass *pass, uint32_t stack)
{
    mp_row row = {0};
    mp_rows_label_frame(pass, mp_groups_frame(pass->query, stack), &row);
    return row.place ? mp_report_text(pass->report, "%s at %s", row.label, row.place) : row.label;
}

void mp_rows_frame_cells(mp_pass *pass, mp_grid *grid, uint32_t frame, bool blank)
{
    mp_report *report = pass->report;
    mp_grouping by = pass->query->by;
    const mp_named_frame *named = mp_names_frame(pass->query->names, blank ? 0 : frame);
    if (by != MP_BY_MODULE && by != MP_BY_FUNCTION)
        mp_report_cell(report, grid, "line", NULL, mp_known(MP_VALUE_ID, named->line));
    bool file_is_module = by == MP_BY_MODULE && !*named->module;
    mp_report_cell(report, grid, "module", NULL,
                   mp_text(file_is_module ? named->file : named->module));
    if (by == MP_BY_MODULE)
        return;
    mp_report_cell(report, grid, "file", NULL, mp_text(named->file));
    mp_report_cell(report, grid, "function", NULL, mp_text(blank ? NULL : named->label));
}

/* A line that imports is better known by that than as "<module>". */
static void label_import(const mp_query *query, uint32_t stack, mp_row *row)
{
    uint32_t inner = mp_names_stack(query->names, stack)->suspects.inner;
    const mp_named_frame *import = mp_names_frame(query->names, inner);
    if (query->by == MP_BY_LINE && mp_is_import_frame(import) && !strcmp(row->label, "<module>"))
        row->label = import->label;
}

void mp_rows_begin(const mp_groups *groups, mp_pass *pass, mp_grid *grid, const mp_group *group)
{
    static const char *const titles[] = {"SITE", "FUNCTION", "MODULE", "SITE", "PROCESS", "THREAD"};
    mp_row row = {.weight = group->weight, .stacks = group->stacks};
    grid->label_title = titles[pass->query->by];
    if (group->stacks && mp_groups_by_owner(pass->query)) {
        row.label = groups->owners.items[group->owner].label;
    } else if (group->stacks) {
        mp_rows_label_frame(pass, mp_groups_frame(pass->query, group->stack), &row);
        label_import(pass->query, group->stack, &row);
        row.stack = pass->query->by == MP_BY_MODULE ? 0 : group->stack;
    }
    if (group->doubtful && group->doubtful == group->amount.bytes)
        row.remark = "may be false";
    else if (group->doubtful)
        row.remark = mp_report_text(pass->report, "up to %s may be false",
                                    mp_text_bytes(group->doubtful).text);
    mp_report_row(pass->report, grid, row);
}

void mp_rows_name_cells(const mp_groups *groups, mp_pass *pass, mp_grid *grid,
                        const mp_group *group)
{
    mp_report *report = pass->report;
    mp_kinds_add_cells(pass, grid, group);
    if (!mp_groups_by_owner(pass->query)) {
        mp_rows_frame_cells(pass, grid, mp_groups_frame(pass->query, group->stack), !group->stacks);
        return;
    }
    mp_group_owner owner = group->stacks ? groups->owners.items[group->owner] : (mp_group_owner){0};
    mp_report_cell(report, grid, "stream", NULL, mp_known(MP_VALUE_ID, owner.stream));
    mp_report_cell(report, grid, "pid", NULL, mp_known(MP_VALUE_ID, owner.pid));
    if (pass->query->by == MP_BY_THREAD)
        mp_report_cell(report, grid, "tid", NULL, mp_known(MP_VALUE_ID, owner.tid));
    else
        mp_report_cell(report, grid, "rank", NULL,
                       owner.rank_plus_one ? mp_number(MP_VALUE_ID, owner.rank_plus_one - 1)
                                           : mp_known(MP_VALUE_ID, 0));
    mp_report_cell(report, grid, "name", NULL, mp_text(owner.name));
}

/* What is gone from the later of two runs has a line of the earlier, which no file shows now. */
static void add_source(mp_pass *pass, mp_grid *grid, const mp_group *group)
{
    const mp_query *query = pass->query;
    mp_report *report = pass->report;
    bool is_gone = query->subject_count > 1 && !group->amount.bytes && !group->amount.blocks;
    if ((query->by != MP_BY_LINE && query->by != MP_BY_STACK) || is_gone || report->failed)
        return;
    const mp_named_frame *frame =
        mp_names_frame(query->names, mp_groups_frame(query, group->stack));
    mp_source_file source;
    char line[MP_SOURCE_LINE_SIZE];
    mp_status status = mp_source_open(&source, report->sources, frame);
    report->failed |= status == MP_NOMEM;
    if (status == MP_OK && mp_source_line(&source, frame->line, line) && *line)
        grid->rows.items[grid->rows.count - 1].source =
            mp_report_text(report, "%s", line + strspn(line, " "));
    mp_source_close(&source);
}

void mp_rows_tabulate(const mp_groups *groups, mp_pass *pass, mp_grid *grid, size_t top,
                      mp_cell_writer *cells, void *context)
{
    static const mp_group blank;
    size_t count = groups->entries.count, shown = top && top < count ? top : count;
    for (size_t i = 0; i < shown || i == 0; i++) {
        const mp_group *group = shown ? &groups->entries.items[i] : &blank;
        mp_rows_begin(groups, pass, grid, group);
        add_source(pass, grid, group);
        cells(pass, grid, group, context);
        mp_rows_name_cells(groups, pass, grid, group);
    }
    if (!shown)
        mp_grid_clear(grid);
    mp_kinds_finish(pass, grid);
    mp_group rest = {0};
    for (size_t i = shown; i < count; i++)
        mp_group_add(&rest, &groups->entries.items[i]);
    if (shown == count)
        return;
    mp_value change = mp_change(MP_VALUE_BYTES, rest.before.bytes, rest.amount.bytes);
    const char *sign = !pass->report->comparison ? "" : change.sign < 0 ? "-" : "+";
    grid->footer =
        mp_report_text(pass->report, "and %s%s in %s more", sign, mp_text_bytes(change.number).text,
                       mp_text_count(count - shown).text);
}

void mp_rows_amount_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    (void)context;
    mp_report *report = pass->report;
    mp_report_cell(report, grid, "bytes", "BYTES", mp_number(MP_VALUE_BYTES, group->amount.bytes));
    mp_report_cell(report, grid, "error", pass->sampled ? "+/-" : NULL,
                   mp_number(MP_VALUE_BYTES, mp_amount_error(group->amount)));
    mp_value blocks = mp_number(MP_VALUE_COUNT, mp_amount_blocks(group->amount));
    blocks.only_for_programs = group->kind >= MP_SITE_UNSEEN;
    mp_report_cell(report, grid, "blocks", "BLOCKS", blocks);
}

void mp_rows_change_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    (void)context;
    mp_report *report = pass->report;
    mp_amount both = group->amount;
    mp_amount_add(&both, group->before);
    mp_report_cell(report, grid, "change", "CHANGE",
                   mp_change(MP_VALUE_BYTES, group->before.bytes, group->amount.bytes));
    mp_report_cell(report, grid, "error", pass->sampled ? "+/-" : NULL,
                   mp_number(MP_VALUE_BYTES, mp_amount_error(both)));
    mp_report_cell(report, grid, "before", "BEFORE",
                   mp_number(MP_VALUE_BYTES, group->before.bytes));
    mp_report_cell(report, grid, "after", "AFTER", mp_number(MP_VALUE_BYTES, group->amount.bytes));
    mp_report_cell(report, grid, "blocks_change", "BLOCKS",
                   mp_change(MP_VALUE_COUNT, mp_amount_blocks(group->before),
                             mp_amount_blocks(group->amount)));
}
