#include "libreport/views/groups.h"

#include "libfmt/record.h"
#include "libreport/names/files.h"
#include "libreport/text.h"
#include "libreport/views/residence.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool by_owner(const mp_query *query)
{
    return query->by == MP_BY_PROCESS || query->by == MP_BY_THREAD;
}

void mp_groups_free(mp_groups *groups)
{
    free(groups->entries.items);
    free(groups->owners.items);
    mp_table_clear(&groups->owner_index);
}

uint32_t mp_groups_frame_key(const mp_query *query, uint32_t frame)
{
    const mp_named_frame *named = mp_names_frame(query->names, frame);
    if (query->by == MP_BY_MODULE)
        return named->same_module;
    return query->by == MP_BY_FUNCTION ? named->same_function : named->same_line;
}

static mp_owner describe_owner(mp_pass *pass, const mp_site *site)
{
    size_t stream = mp_replay_process(pass->replay, site->process)->first_stream;
    mp_owner owner = {.pid = mp_pass_header(pass, stream)->pid, .stream = (uint32_t)stream + 1};
    if (pass->query->by == MP_BY_PROCESS) {
        owner.name = mp_pass_command(pass, stream);
        owner.rank_plus_one = mp_pass_header(pass, stream)->rank_plus_one;
        const char *rank = owner.rank_plus_one ? mp_report_text(pass->report, "rank %" PRIu32 ": ",
                                                                owner.rank_plus_one - 1)
                                               : "";
        owner.label = mp_report_text(pass->report, "%" PRIu32 " %s%s", owner.pid, rank, owner.name);
    } else {
        const mp_thread *thread = mp_replay_find_thread(pass->replay, site->process, site->tid);
        owner.tid = site->tid;
        owner.name = thread ? mp_pass_string(pass, thread->name_stream, thread->name) : "";
        owner.label = mp_report_text(pass->report, "%" PRIu32 "/%" PRIu32 "%s%s", owner.pid,
                                     owner.tid, *owner.name ? " " : "", owner.name);
    }
    if (pass->query->subject_count == 1)
        return owner;
    const char *name = pass->query->by == MP_BY_PROCESS
                           ? mp_base_name(mp_pass_header(pass, stream)->executable)
                           : owner.name;
    return (mp_owner){.name = name, .label = *name ? name : "[unnamed]"};
}

mp_group mp_groups_entry(mp_groups *groups, mp_pass *pass, size_t index)
{
    const mp_query *query = pass->query;
    const mp_site *site = &pass->ledger->sites.items[index];
    mp_group entry = {.key = site->tag, .stack = site->tag, .stacks = 1};
    if (!by_owner(query)) {
        if (query->by != MP_BY_STACK)
            entry.key =
                mp_groups_frame_key(query, mp_names_stack(query->names, site->tag)->headline);
        return entry;
    }
    entry.key = mp_table_key((size_t)site->process * 2 + (pass->subject != query->subjects),
                             query->by == MP_BY_THREAD ? site->tid : 0);
    const mp_slot *known = mp_table_find(&groups->owner_index, entry.key);
    entry.owner = known ? known->extra : (uint32_t)groups->owners.count;
    if (!known) {
        MP_REPORT_ADD(pass->report, groups->owners, describe_owner(pass, site));
        if (!mp_table_put(&groups->owner_index, (mp_slot){entry.key, 1, entry.owner}))
            pass->report->failed = true;
    }
    if (query->subject_count > 1 && !pass->report->failed) {
        const char *name = groups->owners.items[entry.owner].name;
        entry.key = mp_hash(name, strlen(name));
    }
    return entry;
}

void mp_groups_collect(mp_groups *groups, mp_pass *pass, mp_measure measure, bool before)
{
    for (size_t i = 1; i < pass->ledger->sites.count && !pass->report->failed; i++) {
        mp_amount amount = mp_pass_measure(pass, i, measure);
        if (!amount.blocks && !amount.bytes)
            continue;
        mp_group entry = mp_groups_entry(groups, pass, i);
        *(before ? &entry.before : &entry.amount) = amount;
        if (measure == MP_MEASURE_LEAKED)
            entry.doubtful = mp_pass_doubtful(pass, i);
        if (measure == MP_MEASURE_RESIDENT) {
            entry.requested = mp_residence_of(pass, i).requested.bytes;
            entry.swapped = mp_whole_bytes(mp_residence_of(pass, i).swapped);
        }
        MP_REPORT_ADD(pass->report, groups->entries, entry);
    }
}

static int compare_keys(const void *left, const void *right)
{
    const mp_group *a = left, *b = right;
    return a->key != b->key ? MP_ORDER(a->key, b->key) : MP_ORDER(a->stack, b->stack);
}

static int compare_weights(const void *left, const void *right)
{
    const mp_group *a = left, *b = right;
    return a->weight != b->weight ? MP_ORDER(b->weight, a->weight) : compare_keys(a, b);
}

static void add(mp_group *sum, const mp_group *entry)
{
    mp_amount_add(&sum->amount, entry->amount);
    mp_amount_add(&sum->before, entry->before);
    sum->doubtful += entry->doubtful;
    sum->requested += entry->requested;
    sum->swapped += entry->swapped;
}

static uint64_t weigh(const mp_pass *pass, const mp_group *group)
{
    if (pass->query->by_count)
        return mp_change(MP_VALUE_COUNT, mp_amount_blocks(group->before),
                         mp_amount_blocks(group->amount))
            .number;
    return mp_change(MP_VALUE_BYTES, group->before.bytes, group->amount.bytes).number;
}

void mp_groups_merge_stacks(mp_groups *groups, const mp_pass *pass)
{
    /* After a failure, entries may refer to owners that are not there. */
    if (pass->report->failed)
        groups->entries.count = 0;
    MP_SORT(groups->entries, compare_keys);
    mp_group *entries = groups->entries.items;
    size_t kept = 0;
    for (size_t i = 0; i < groups->entries.count; i++) {
        if (kept && !compare_keys(&entries[kept - 1], &entries[i]))
            add(&entries[kept - 1], &entries[i]);
        else
            entries[kept++] = entries[i];
        entries[kept - 1].weight = weigh(pass, &entries[kept - 1]);
    }
    groups->entries.count = kept;
}

void mp_groups_add_profile(const mp_groups *groups, mp_pass *pass)
{
    for (size_t i = 0; i < groups->entries.count; i++) {
        const mp_group *entry = &groups->entries.items[i];
        const char *root = by_owner(pass->query) ? groups->owners.items[entry->owner].label : NULL;
        MP_REPORT_ADD(pass->report, pass->report->profile,
                      (mp_sample){root, entry->stack, entry->amount.bytes,
                                  mp_amount_blocks(entry->amount), entry->before.bytes,
                                  mp_amount_blocks(entry->before)});
    }
}

void mp_groups_rank(mp_groups *groups, const mp_pass *pass)
{
    mp_groups_merge_stacks(groups, pass);
    mp_group *entries = groups->entries.items;
    size_t kept = 0;
    for (size_t i = 0; i < groups->entries.count;) {
        mp_group group = entries[i++];
        for (; i < groups->entries.count && entries[i].key == group.key; i++) {
            add(&group, &entries[i]);
            group.stacks++;
            if (entries[i].weight > group.weight) {
                group.weight = entries[i].weight;
                group.stack = entries[i].stack;
            }
        }
        group.weight = weigh(pass, &group);
        if (group.weight || group.amount.blocks != group.before.blocks)
            entries[kept++] = group;
    }
    groups->entries.count = kept;
    MP_SORT(groups->entries, compare_weights);
}

void mp_groups_label_frame(mp_pass *pass, uint32_t frame, mp_row *row)
{
    const mp_named_frame *named = mp_names_frame(pass->query->names, frame);
    const char *file = mp_base_name(named->file), *module = mp_base_name(named->module);
    row->label = named->label;
    if (pass->query->by == MP_BY_MODULE)
        row->label = *named->module ? named->module : *named->file ? named->file : "[no module]";
    else if (pass->query->by != MP_BY_FUNCTION && named->line)
        row->place = mp_report_text(pass->report, "%s:%" PRIu32, file, named->line);
    else if (*named->function)
        row->place = *file ? file : module;
}

void mp_groups_frame_cells(mp_pass *pass, mp_grid *grid, uint32_t frame, bool blank)
{
    mp_report *report = pass->report;
    mp_grouping by = pass->query->by;
    const mp_named_frame *named = mp_names_frame(pass->query->names, blank ? 0 : frame);
    if (by != MP_BY_MODULE && by != MP_BY_FUNCTION)
        mp_report_cell(report, grid, "line", NULL, mp_known(MP_VALUE_ID, named->line));
    mp_report_cell(report, grid, "module", NULL, mp_text(named->module));
    if (by == MP_BY_MODULE)
        return;
    mp_report_cell(report, grid, "file", NULL, mp_text(named->file));
    mp_report_cell(report, grid, "function", NULL, mp_text(blank ? NULL : named->label));
}

void mp_groups_row(const mp_groups *groups, mp_pass *pass, mp_grid *grid, const mp_group *group)
{
    static const char *const titles[] = {"SITE", "FUNCTION", "MODULE", "SITE", "PROCESS", "THREAD"};
    mp_row row = {.weight = group->weight, .stacks = group->stacks};
    grid->label_title = titles[pass->query->by];
    if (group->stacks && by_owner(pass->query)) {
        row.label = groups->owners.items[group->owner].label;
    } else if (group->stacks) {
        mp_groups_label_frame(pass, mp_names_stack(pass->query->names, group->stack)->headline,
                              &row);
        row.stack = pass->query->by == MP_BY_MODULE ? 0 : group->stack;
    }
    if (group->doubtful && group->doubtful == group->amount.bytes)
        row.remark = "may be false";
    else if (group->doubtful)
        row.remark =
            mp_report_text(pass->report, "up to %s may be false", text_bytes(group->doubtful).text);
    mp_report_row(pass->report, grid, row);
}

void mp_groups_name_cells(const mp_groups *groups, mp_pass *pass, mp_grid *grid,
                          const mp_group *group)
{
    mp_report *report = pass->report;
    if (!by_owner(pass->query)) {
        mp_groups_frame_cells(
            pass, grid, mp_names_stack(pass->query->names, group->stack)->headline, !group->stacks);
        return;
    }
    mp_owner owner = group->stacks ? groups->owners.items[group->owner] : (mp_owner){0};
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

void mp_groups_tabulate(const mp_groups *groups, mp_pass *pass, mp_grid *grid, size_t top,
                        mp_cell_writer *cells, void *context)
{
    static const mp_group blank;
    size_t count = groups->entries.count, shown = top && top < count ? top : count;
    for (size_t i = 0; i < shown || i == 0; i++) {
        const mp_group *group = shown ? &groups->entries.items[i] : &blank;
        mp_groups_row(groups, pass, grid, group);
        cells(pass, grid, group, context);
        mp_groups_name_cells(groups, pass, grid, group);
    }
    if (!shown)
        mp_grid_clear(grid);
    mp_group rest = {0};
    for (size_t i = shown; i < count; i++)
        add(&rest, &groups->entries.items[i]);
    if (shown == count)
        return;
    mp_value change = mp_change(MP_VALUE_BYTES, rest.before.bytes, rest.amount.bytes);
    const char *sign = !pass->report->comparison ? "" : change.sign < 0 ? "-" : "+";
    grid->footer = mp_report_text(pass->report, "and %s%s in %s more", sign,
                                  text_bytes(change.number).text, text_count(count - shown).text);
}

void mp_groups_amount_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    (void)context;
    mp_report *report = pass->report;
    mp_report_cell(report, grid, "bytes", "BYTES", mp_number(MP_VALUE_BYTES, group->amount.bytes));
    mp_report_cell(report, grid, "error", pass->sampled ? "+/-" : NULL,
                   mp_number(MP_VALUE_BYTES, mp_amount_error(group->amount)));
    mp_report_cell(report, grid, "blocks", "BLOCKS",
                   mp_number(MP_VALUE_COUNT, mp_amount_blocks(group->amount)));
}

void mp_groups_change_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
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
