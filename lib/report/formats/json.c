/* The whole report as one object, with a line for each row. Trees are flat, so any depth parses. */
#include "lib/base/text.h"
#include "lib/report/formats/writers.h"
#include "libfmt/times.h"

static void write_member(FILE *out, const mp_report *report, const char *before, const char *key,
                         mp_value value)
{
    fprintf(out, "%s\"%s\": ", before, key);
    if (value.type == MP_VALUE_TEXT)
        mp_text_write(out, MP_TEXT_JSON, value.text);
    else if (value.type == MP_VALUE_NONE)
        fputs("null", out);
    else
        mp_write_number(out, report, value);
}

static void begin_item(FILE *out, size_t index)
{
    fputs(index ? ",\n    " : "\n    ", out);
}

static void end_list(FILE *out, size_t count)
{
    fputs(count ? "\n  ]" : "]", out);
}

static void write_texts(FILE *out, const char *key, const char *const *texts, size_t count)
{
    fprintf(out, ",\n  \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        begin_item(out, i);
        mp_text_write(out, MP_TEXT_JSON, texts[i]);
    }
    end_list(out, count);
}

static void write_stack(FILE *out, const mp_report *report, const mp_row *row)
{
    write_member(out, report, ", ", "stacks", mp_number(MP_VALUE_COUNT, row->stacks));
    fputs(", \"stack\": [", out);
    for (uint32_t id = row->stack; id; id = mp_names_stack(report->names, id)->parent) {
        const mp_named_frame *frame =
            mp_names_frame(report->names, mp_names_stack(report->names, id)->frame);
        write_member(out, report, id == row->stack ? "{" : ", {", "function",
                     mp_text(frame->label));
        write_member(out, report, ", ", "file", mp_text(frame->file));
        write_member(out, report, ", ", "line", mp_known(MP_VALUE_ID, frame->line));
        write_member(out, report, ", ", "module", mp_text(frame->module));
        putc('}', out);
    }
    putc(']', out);
}

static void write_grid(FILE *out, const mp_report *report, const mp_grid *grid)
{
    fprintf(out, ",\n  \"%s\": [", grid->key);
    for (size_t row = 0; row < grid->rows.count && !ferror(out); row++) {
        begin_item(out, row);
        for (size_t i = 0; i < grid->column_count; i++)
            if (grid->columns[i].key)
                write_member(out, report, i ? ", " : "{", grid->columns[i].key,
                             grid->cells.items[row * grid->column_count + i]);
        if (grid->callers)
            write_stack(out, report, &grid->rows.items[row]);
        putc('}', out);
    }
    end_list(out, grid->rows.count);
}

static void write_moments(FILE *out, const mp_report *report, const mp_moments *moments)
{
    bool gaps = moments == &report->gaps;
    fprintf(out, ",\n  \"%s\": [", gaps ? "gaps" : "marks");
    for (size_t i = 0; i < moments->count; i++) {
        const mp_moment *moment = &moments->items[i];
        begin_item(out, i);
        write_member(out, report, "{", "time", mp_number(MP_VALUE_TIME, moment->time));
        if (gaps)
            write_member(out, report, ", ", "duration", mp_number(MP_VALUE_DURATION, moment->span));
        write_member(out, report, ", ", "pid", mp_number(MP_VALUE_ID, moment->pid));
        write_member(out, report, ", ", gaps ? "cause" : "name", mp_text(moment->text));
        putc('}', out);
    }
    end_list(out, moments->count);
}

static void write_results(FILE *out, const mp_report *report, const char *before)
{
    fprintf(out, "%s\n  \"totals\": {", before);
    for (size_t i = 0; i < report->facts.count; i++)
        write_member(out, report, i ? ",\n    " : "\n    ", report->facts.items[i].key,
                     report->facts.items[i].value);
    fputs("\n  }", out);
    for (size_t i = 0; i < report->grid_count; i++)
        write_grid(out, report, &report->grids[i]);
}

bool mp_write_json(FILE *out, const mp_report *report, const mp_style *style)
{
    (void)style;
    char origin[MP_TIME_TEXT_SIZE];
    mp_time_wall(origin, report->origin, report->decimals);
    write_member(out, report, "{\n  ", "view", mp_text(report->view));
    write_member(out, report, ",\n  ", "memory", mp_text(report->memory));
    write_member(out, report, ",\n  ", "origin", mp_text(origin));
    write_member(out, report, ",\n  ", "start", mp_number(MP_VALUE_TIME, report->start));
    write_member(out, report, ",\n  ", "end", mp_number(MP_VALUE_TIME, report->end));
    const char *qualities[MP_QUALITY_KINDS];
    size_t count = mp_report_qualities(report, qualities);
    write_texts(out, "capture", qualities, count);
    write_texts(out, "notices", report->notices.items, report->notices.count);
    write_texts(out, "overruns", report->overruns.items, report->overruns.count);
    write_moments(out, report, &report->gaps);
    write_moments(out, report, &report->marks);
    write_results(out, report, ",");
    if (report->all) {
        fputs(",\n  \"all\": {", out);
        write_results(out, report->all, "");
        fputs("\n  }", out);
    }
    fputs("\n}\n", out);
    return true;
}
