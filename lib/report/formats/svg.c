/* A flame graph with its root at the top. It has no script, so it also shows where only images may,
 * and its elements are not nested, so any depth parses. */
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/report/calls.h"
#include "lib/report/formats/heading.h"
#include "lib/symbols/frames.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* In pixels. Text is in a 12 px monospace font. */
enum { WIDTH = 1200, MARGIN = 16, GRAPH_WIDTH = WIDTH - 2 * MARGIN, ROW = 19, PADDING = 4 };
enum { TITLE_HEIGHT = 44, LEGEND_HEIGHT = 24, LINE_COLUMNS = 158, LABEL_COLUMNS = 16 };
#define COLUMN_WIDTH 7.25
#define NARROWEST_BOX 1.0

static const char style_sheet[] =
    "text{font:12px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:#1f2328}"
    ".title{font:600 19px system-ui,sans-serif}.key{fill:#656d76}.alarm{fill:#b42318}"
    ".box text{pointer-events:none}.box:hover rect{stroke:#1f2328}";

typedef struct {
    const char *meaning;
    int hue, saturation, lightness;
} tint;

enum { OWN, PYTHON, LIBRARY, RUNTIME, TINTS };
static const tint tints[TINTS] = {{"your code", 24, 95, 68},
                                  {"Python", 150, 48, 66},
                                  {"libraries", 44, 88, 72},
                                  {"runtime and others", 215, 18, 84}};

enum { GREW, SHRANK, SAME, CHANGES };
static const tint changes[CHANGES] = {
    {"grew", 6, 85, 68}, {"shrank", 212, 80, 68}, {"the same", 0, 0, 90}};

typedef struct {
    FILE *out;
    const mp_report *report;
    mp_call_tree tree;
    double scale; /* pixels for each unit of weight */
    uint64_t y;
    bool failed;
} canvas;

/* The bytes of escaped text that fill at most this many columns. Wide scripts begin at U+1100. */
static size_t fitting(const char *text, size_t columns)
{
    size_t size = 0;
    for (; text[size]; size++) {
        unsigned char byte = (unsigned char)text[size];
        size_t needs = byte < 0x80 ? 1 : byte < 0xc0 ? 0 : byte < 0xe1 ? 1 : 2;
        if (needs > columns)
            break;
        columns -= needs;
    }
    return size;
}

static void write_markup_safe(FILE *out, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (strchr("&<>", text[i])) {
            fputs(text[i] == '&' ? "&amp;" : text[i] == '<' ? "&lt;" : "&gt;", out);
        } else if (strncmp(text + i, "\xef\xbf", 2) == 0 && (unsigned char)text[i + 2] >= 0xbe) {
            /* XML has no U+FFFE or U+FFFF. */
            fprintf(out, "\\xef\\xbf\\x%02x", (unsigned char)text[i + 2]);
            i += 2;
        } else {
            putc(text[i], out);
        }
    }
}

static void write_text(canvas *svg, const char *text, size_t columns)
{
    char *escaped = mp_text_escaped(MP_TEXT_TERMINAL, text);
    svg->failed |= !escaped;
    if (!escaped)
        return;
    bool whole = !escaped[fitting(escaped, columns)];
    write_markup_safe(svg->out, escaped, fitting(escaped, columns - !whole));
    fputs(whole ? "" : "&#8230;", svg->out);
    free(escaped);
}

/* With no file, only counts the height. */
static void write_paragraph(canvas *svg, FILE *out, const char *label, const char *text, bool alarm)
{
    char *escaped = mp_text_escaped(MP_TEXT_TERMINAL, text);
    svg->failed |= !escaped;
    if (out)
        fprintf(out, "<text class=\"key\" x=\"%d\" y=\"%" PRIu64 "\">%s</text>\n", MARGIN,
                svg->y + 12, label);
    enum { MOST_LINES = 3 };
    const char *rest = escaped ? escaped : "";
    for (int line = 1; *rest && line <= MOST_LINES; line++, svg->y += ROW - 2) {
        size_t size = fitting(rest, LINE_COLUMNS - LABEL_COLUMNS);
        const char *space = rest[size] ? memrchr(rest, ' ', size) : NULL;
        size = space ? (size_t)(space + 1 - rest) : size;
        if (out) {
            fprintf(out, "<text%s x=\"%.0f\" y=\"%" PRIu64 "\">", alarm ? " class=\"alarm\"" : "",
                    MARGIN + LABEL_COLUMNS * COLUMN_WIDTH, svg->y + 12);
            write_markup_safe(out, rest, size);
            fputs(rest[size] && line == MOST_LINES ? "&#8230;</text>\n" : "</text>\n", out);
        }
        rest += size;
    }
    free(escaped);
}

static void write_facts(canvas *svg, FILE *out)
{
    const mp_report *report = svg->report;
    svg->y = TITLE_HEIGHT;
    for (size_t i = 0; i < report->lines.count; i++) {
        const mp_line *line = &report->lines.items[i];
        write_paragraph(svg, out, line->label, line->text, line->alarming);
    }
    for (size_t i = 0; i < report->notices.count; i++)
        write_paragraph(svg, out, "Note", report->notices.items[i],
                        !report->quality[MP_QUALITY_COMPLETE]);
    for (size_t i = 0; i < report->overruns.count; i++)
        write_paragraph(svg, out, "Budget", report->overruns.items[i], true);
    svg->y += ROW / 2;
}

/* As RGB, since some drawing programs know no other notation. */
static void write_fill(FILE *out, tint colour)
{
    double light = colour.lightness / 100.0;
    double reach = colour.saturation / 100.0 * fmin(light, 1 - light);
    fputs(" fill=\"#", out);
    for (int channel = 0; channel < 3; channel++) {
        double turn = fmod((12 - 4 * channel) + (colour.hue + 360) / 30.0, 12);
        double level = light - reach * fmax(-1, fmin(1, fmin(turn - 3, 9 - turn)));
        fprintf(out, "%02x", (unsigned)lround(255 * level));
    }
    fputs("\"/>", out);
}

static tint tint_of_change(const mp_call_node *node)
{
    if (node->after == node->before)
        return changes[SAME];
    tint colour = changes[node->after > node->before ? GREW : SHRANK];
    double kept =
        (double)MP_LOWER(node->before, node->after) / (double)MP_HIGHER(node->before, node->after);
    colour.lightness += (int)(24 * kept);
    return colour;
}

/* A function has the same shade everywhere, and most likely another than its neighbours. */
static tint tint_of_frame(const mp_named_frame *frame)
{
    mp_role role = mp_role_of(frame, &(mp_names_options){0});
    bool library = role == MP_ROLE_LIBRARY || role == MP_ROLE_UNNAMED_LIBRARY;
    tint colour = tints[frame->kind == MP_FRAME_PYTHON ? PYTHON
                        : role <= MP_ROLE_RUNTIME      ? RUNTIME
                        : library                      ? LIBRARY
                                                       : OWN];
    uint64_t hash = mp_hash(frame->label, strlen(frame->label));
    colour.hue += (int)(hash % 17) - 8;
    colour.lightness +=
        (int)(hash / 17 % 9) - 4 + (frame->kind == MP_FRAME_PYTHON && role < MP_ROLE_OWN ? 14 : 0);
    return colour;
}

static void write_amount(const canvas *svg, uint64_t amount)
{
    if (svg->report->by_count)
        fprintf(svg->out, "%s block%s", mp_text_count(amount).text, mp_text_plural(amount));
    else if (amount < 1024)
        fputs(mp_text_bytes(amount).text, svg->out);
    else
        fprintf(svg->out, "%s (%s B)", mp_text_bytes(amount).text, mp_text_count(amount).text);
}

static void write_tooltip(canvas *svg, const mp_call_node *node, const char *label)
{
    const mp_named_frame *frame = mp_names_frame(svg->report->names, node->frame);
    fputs("<title>", svg->out);
    write_text(svg, label, SIZE_MAX);
    putc('\n', svg->out);
    if (svg->report->comparison) {
        write_amount(svg, node->before);
        fputs(" before, ", svg->out);
    }
    write_amount(svg, node->after);
    if (svg->report->comparison)
        fputs(" after", svg->out);
    else
        fprintf(svg->out, ", %.1f%%", 100 * (double)node->weight * svg->scale / GRAPH_WIDTH);
    if (*frame->file || *frame->module) {
        putc('\n', svg->out);
        write_text(svg, *frame->file ? frame->file : frame->module, SIZE_MAX);
    }
    fputs("</title>", svg->out);
}

static void write_box(canvas *svg, const mp_call_node *node, double x)
{
    const mp_named_frame *frame = mp_names_frame(svg->report->names, node->frame);
    const char *root = node->depth ? node->root : "all";
    char *label = root ? strdup(root)
                  : svg->report->by_function
                      ? mp_text_escaped(MP_TEXT_TERMINAL, frame->label)
                      : mp_frame_graph_label(frame, mp_names_short_file(svg->report->names, frame));
    svg->failed |= !label;
    if (!label)
        return;
    double width = node->depth ? (double)node->weight * svg->scale : GRAPH_WIDTH;
    uint64_t y = svg->y + (uint64_t)node->depth * ROW;
    fputs("<g class=\"box\">", svg->out);
    write_tooltip(svg, node, label);
    fprintf(svg->out, "<rect x=\"%.2f\" y=\"%" PRIu64 "\" width=\"%.2f\" height=\"%d\" rx=\"2\"", x,
            y, width - fmin(1, width / 4), ROW - 1);
    write_fill(svg->out, svg->report->comparison ? tint_of_change(node) : tint_of_frame(frame));
    double columns = (width - 2 * PADDING) / COLUMN_WIDTH;
    if (columns >= 3) {
        fprintf(svg->out, "<text x=\"%.2f\" y=\"%" PRIu64 "\">", x + PADDING, y + 13);
        write_text(svg, label, (size_t)columns);
        fputs("</text>", svg->out);
    }
    fputs("</g>\n", svg->out);
    free(label);
}

static bool is_visible(const canvas *svg, const mp_call_node *node)
{
    return !node->depth || (double)node->weight * svg->scale >= NARROWEST_BOX;
}

static void write_boxes(canvas *svg, uint32_t rows)
{
    double *next_x = calloc((size_t)rows + 1, sizeof *next_x);
    svg->failed |= !next_x;
    if (!next_x)
        return;
    next_x[0] = MARGIN;
    uint32_t id = 0;
    do {
        const mp_call_node *node = &svg->tree.items[id];
        bool visible = is_visible(svg, node);
        if (visible) {
            write_box(svg, node, next_x[node->depth]);
            next_x[node->depth + 1] = next_x[node->depth];
            next_x[node->depth] += (double)node->weight * svg->scale;
        }
        id = mp_call_tree_next(&svg->tree, id, visible);
    } while (id && !ferror(svg->out));
    free(next_x);
}

static void write_legend(const canvas *svg, uint64_t y, bool inverted)
{
    bool comparison = svg->report->comparison;
    const tint *legend = comparison ? changes : tints;
    double x = MARGIN;
    for (size_t i = 0; i < (comparison ? (size_t)CHANGES : (size_t)TINTS); i++) {
        fprintf(svg->out, "<rect x=\"%.0f\" y=\"%" PRIu64 "\" width=\"11\" height=\"11\" rx=\"2\"",
                x, y - 10);
        write_fill(svg->out, legend[i]);
        fprintf(svg->out, "<text class=\"key\" x=\"%.0f\" y=\"%" PRIu64 "\">%s</text>\n", x + 16, y,
                legend[i].meaning);
        x += 34 + (double)strlen(legend[i].meaning) * COLUMN_WIDTH;
    }
    fprintf(svg->out,
            "<text class=\"key\" x=\"%d\" y=\"%" PRIu64 "\" text-anchor=\"end\">Width is %s%s. "
            "Below a function is %s.</text>\n",
            WIDTH - MARGIN, y, svg->report->by_count ? "blocks" : "bytes",
            comparison ? ", the more of before and after" : "",
            inverted ? "what called it" : "what it called");
}

static void draw(canvas *svg, bool inverted)
{
    uint64_t whole = svg->tree.items[0].weight;
    svg->scale = whole ? GRAPH_WIDTH / (double)whole : 0;
    uint32_t rows = 1;
    for (size_t i = 0; i < svg->tree.count; i++)
        if (svg->tree.items[i].depth >= rows && is_visible(svg, &svg->tree.items[i]))
            rows = svg->tree.items[i].depth + 1;
    write_facts(svg, NULL);
    uint64_t height = svg->y + LEGEND_HEIGHT + (uint64_t)rows * ROW + MARGIN;
    char heading[MP_HEADING_SIZE];
    mp_heading(heading, svg->report);
    fprintf(svg->out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%" PRIu64
            "\" viewBox=\"0 0 %d %" PRIu64 "\">\n<title>%s</title>\n<style>%s</style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
            "<text class=\"title%s\" x=\"%d\" y=\"30\">%s</text>\n",
            WIDTH, height, WIDTH, height, heading, style_sheet,
            svg->report->quality[MP_QUALITY_COMPLETE] ? "" : " alarm", MARGIN, heading);
    write_facts(svg, svg->out);
    write_legend(svg, svg->y + 12, inverted);
    svg->y += LEGEND_HEIGHT;
    write_boxes(svg, rows);
    fputs("</svg>\n", svg->out);
}

bool mp_write_svg(FILE *out, const mp_report *report, const mp_style *style)
{
    canvas svg = {.out = out, .report = report};
    mp_call_tree_options options = {.likeness =
                                        report->by_function ? MP_ALIKE_FUNCTION : MP_ALIKE_IN_GRAPH,
                                    .inverted = style->inverted,
                                    .from_headline = !style->whole_stacks,
                                    .least_share = NARROWEST_BOX / GRAPH_WIDTH,
                                    .most_depth = UINT32_MAX};
    bool ok = mp_call_tree_grow(&svg.tree, report, &options);
    if (ok)
        draw(&svg, style->inverted);
    free(svg.tree.items);
    return ok && !svg.failed;
}
