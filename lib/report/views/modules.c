/* Lists a report's modules: those of the main program's process first, so that their places fit
 * together. */
#include "lib/base/hash.h"
#include "lib/base/map.h"
#include "lib/report/views/views.h"
#include "lib/symbols/binary.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>

typedef struct {
    mp_report *report;
    mp_map by_path; /* from a path's hash, to its place in the list plus 1 */
} module_lister;

/* A wrapper such as sh or env comes first in a run, but does little. */
static size_t busiest_stream(const mp_query *query, const mp_reader *reader)
{
    size_t busiest = SIZE_MAX;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        if (mp_ids_take(&query->pids, stream->header.pid) &&
            (busiest == SIZE_MAX || stream->events > mp_reader_stream(reader, busiest)->events))
            busiest = i;
    }
    return busiest;
}

/* NULL if there is no memory. */
static mp_report_module *enter_module(module_lister *lister, const mp_module *module)
{
    mp_report *report = lister->report;
    char id[MP_BUILD_ID_TEXT_SIZE];
    mp_build_id_text(module, id);
    uint64_t key = mp_hash(module->path, strlen(module->path));
    const mp_map_slot *known = mp_map_get(&lister->by_path, key);
    if (known) {
        mp_report_module *entry = &report->modules.list.items[known->value - 1];
        entry->build_id = strcmp(entry->build_id, id) == 0 ? entry->build_id : "";
        return entry;
    }
    mp_report_module *entry = MP_APPEND(report->modules.list);
    if (!entry || !mp_map_put(&lister->by_path,
                              (mp_map_slot){key, (uint32_t)report->modules.list.count, 0})) {
        report->failed = true;
        return NULL;
    }
    *entry = (mp_report_module){.path = mp_report_text(report, "%s", module->path),
                                .build_id = mp_report_text(report, "%s", id),
                                .bias = module->bias,
                                .start = module->bias};
    return entry;
}

static mp_status enter_definitions(module_lister *lister, mp_reader *reader, size_t stream)
{
    mp_status status = mp_reader_load_definitions(reader, stream);
    const mp_module *module;
    for (uint32_t id = 1; status == MP_OK && (module = mp_reader_module(reader, stream, id)); id++)
        enter_module(lister, module);
    return status;
}

/* Any process's load gives the range, since only the bias differs between them. */
static void enter_load(module_lister *lister, const mp_module *module, const mp_event *load)
{
    mp_report_module *entry = module ? enter_module(lister, module) : NULL;
    if (!entry)
        return;
    uint64_t start = load->address - module->bias + entry->bias;
    entry->start = entry->end ? MP_LOWER(entry->start, start) : start;
    entry->end = MP_HIGHER(entry->end, start + load->size);
}

static mp_status enter_loads(module_lister *lister, const mp_query *query, mp_reader *reader)
{
    mp_status status = mp_reader_select(reader, 0, UINT64_MAX, NULL);
    mp_batch batch;
    while (status == MP_OK && (status = mp_reader_next(reader, &batch)) == MP_OK) {
        if (!mp_ids_take(&query->pids, mp_reader_stream(reader, batch.stream)->header.pid))
            continue;
        for (size_t i = 0; i < batch.count && status == MP_OK; i++) {
            const mp_event *event = &batch.events[i];
            if (event->type == MP_EVENT_START)
                status = enter_definitions(lister, reader, batch.stream);
            else if (event->type == MP_EVENT_END)
                mp_reader_unload_definitions(reader, batch.stream);
            else if (event->type == MP_EVENT_MODULE && event->kind == MP_MODULE_LOAD)
                enter_load(lister, mp_reader_module(reader, batch.stream, (uint32_t)event->value),
                           event);
        }
    }
    return status == MP_END ? MP_OK : status;
}

static bool is_build(Elf *elf, const char *build_id)
{
    mp_module found = {0};
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    if (size <= 0 || (size_t)size > sizeof found.build_id)
        return false;
    memcpy(found.build_id, bytes, (size_t)size);
    found.build_id_size = (uint8_t)size;
    char text[MP_BUILD_ID_TEXT_SIZE];
    mp_build_id_text(&found, text);
    return strcmp(text, build_id) == 0;
}

/* Tools that turn an address back into an instruction expect the range of the code, as the kernel
 * lists it. A capture does not record segments. */
static void start_at_code(mp_report_module *entry)
{
    enum { SMALLEST_PAGE = 4096 };
    int cause;
    Elf *elf = mp_open_elf(entry->path, &cause);
    bool is_same = elf && is_build(elf, entry->build_id);
    GElf_Phdr segment;
    for (int i = 0; is_same && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) {
            entry->start = entry->bias + segment.p_vaddr / SMALLEST_PAGE * SMALLEST_PAGE;
            entry->file_offset = segment.p_offset / SMALLEST_PAGE * SMALLEST_PAGE;
            break;
        }
    }
    elf_end(elf);
}

mp_status mp_modules_add(const mp_query *query, mp_report *report)
{
    module_lister lister = {.report = report};
    mp_reader *reader = query->subjects[query->subject_count - 1].reader;
    size_t busiest = busiest_stream(query, reader);
    report->modules.program = "";
    if (busiest == SIZE_MAX)
        return MP_OK;
    const mp_stream_header *header = &mp_reader_stream(reader, busiest)->header;
    /* An import has only a command line. */
    bool by_command = !*header->executable && header->argument_count;
    report->modules.program =
        mp_report_text(report, "%s", by_command ? header->arguments[0] : header->executable);
    report->modules.sample_interval = header->sample_interval;
    mp_status status = enter_definitions(&lister, reader, busiest);
    for (size_t i = 0; i < query->subject_count && status == MP_OK; i++)
        status = enter_loads(&lister, query, query->subjects[i].reader);
    for (size_t i = 0; i < report->modules.list.count; i++)
        start_at_code(&report->modules.list.items[i]);
    mp_map_clear(NULL, &lister.by_path);
    return status;
}
