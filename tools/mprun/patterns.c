#include "tools/mprun/patterns.h"

#include "lib/base/text.h"
#include "lib/session/naming.h"
#include "libfmt/memory_file.h"
#include "tools/common/cli.h"
#include "tools/mprun/provenance.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* As glob takes it: a backslash before each character that is meant as it stands. */
typedef struct {
    char text[2 * PATH_MAX + 8];
    size_t size;
} pattern;

typedef struct {
    uint64_t origin;
    bool has_peers; /* other ranks or hosts, each with an mprun of its own, belong to the job */
    glob_t files;   /* all that the template could have named, in order */
    bool *is_own;   /* for each of those */
} survey;

static void add_literal(pattern *p, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (strchr("*?[\\", text[i]))
            p->text[p->size++] = '\\';
        p->text[p->size++] = text[i];
    }
    p->text[p->size] = 0;
}

static void add_star(pattern *p)
{
    bool has_star =
        p->size && p->text[p->size - 1] == '*' && (p->size < 2 || p->text[p->size - 2] != '\\');
    if (!has_star)
        p->text[p->size++] = '*';
    p->text[p->size] = 0;
}

/* With a star for each placeholder, and one at `place`. */
static pattern from_template(const char *template, const char *place)
{
    pattern p = {0};
    for (const char *at = template;; at++) {
        bool varies = at[0] == '%' && at[1] != '%';
        if (varies || at == place)
            add_star(&p);
        if (!*at)
            return p;
        at += *at == '%';
        if (!varies)
            add_literal(&p, at, 1);
    }
}

static void write_for_shell(FILE *out, const pattern *p)
{
    char literal[sizeof p->text];
    size_t size = 0;
    for (const char *at = p->text;; at++) {
        if (*at && *at != '*') {
            at += *at == '\\';
            literal[size++] = *at;
            continue;
        }
        literal[size] = 0;
        if (size)
            mp_text_write(out, MP_TEXT_SHELL, literal);
        if (!*at)
            return;
        fputc('*', out);
        size = 0;
    }
}

static bool belongs_to_run(const survey *s, const char *path)
{
    provenance file = provenance_of(path);
    /* A peer's file may have only just been made. */
    return s->has_peers ? file.kind == FILE_RECORDED || file.kind == FILE_EMPTY
                        : file.origin == s->origin;
}

/* How many of the run's files it matches, or 0 if it matches another. */
static size_t count_matches(const survey *s, const pattern *p)
{
    size_t count = 0;
    for (size_t i = 0; i < s->files.gl_pathc; i++) {
        if (fnmatch(p->text, s->files.gl_pathv[i], FNM_PATHNAME | FNM_PERIOD) != 0)
            continue;
        if (!s->is_own[i])
            return 0;
        count++;
    }
    return count;
}

/* The shortest start of the name that, with a star and `ending`, matches several of the run's files
 * and no other. Failing that, the name itself. */
static pattern widest_pattern(const survey *s, const char *path, const char *ending)
{
    const char *slash = strrchr(path, '/');
    size_t size = strlen(path), last = size > strlen(ending) ? size - strlen(ending) : 0;
    pattern p;
    for (size_t kept = slash ? (size_t)(slash - path) + 2 : 1; kept < last; kept++) {
        p.size = 0;
        add_literal(&p, path, kept);
        add_star(&p);
        add_literal(&p, ending, strlen(ending));
        size_t count = count_matches(s, &p);
        if (count > 1)
            return p;
        if (count)
            break;
    }
    p.size = 0;
    add_literal(&p, path, size);
    return p;
}

static void write_narrow_patterns(FILE *out, const survey *s, const char *ending)
{
    pattern latest = {0};
    for (size_t i = 0; i < s->files.gl_pathc; i++) {
        const char *path = s->files.gl_pathv[i];
        /* The names are in order, so those that a pattern matches come together. */
        if (!s->is_own[i] || fnmatch(latest.text, path, FNM_PATHNAME) == 0)
            continue;
        if (latest.size)
            fputc(' ', out);
        latest = widest_pattern(s, path, ending);
        write_for_shell(out, &latest);
    }
}

static void write_patterns(FILE *out, survey *s, const char *template)
{
    const char *extension = mp_extension(template);
    pattern familiar = from_template(template, extension);
    pattern dotted = from_template(template, extension + (*extension != 0));
    size_t own = 0;
    for (size_t i = 0; i < s->files.gl_pathc; i++) {
        const char *path = s->files.gl_pathv[i];
        s->is_own[i] = fnmatch(familiar.text, path, FNM_PATHNAME) == 0 && belongs_to_run(s, path);
        own += s->is_own[i];
    }
    if (!own || count_matches(s, &familiar) == own)
        write_for_shell(out, &familiar);
    else if (count_matches(s, &dotted) == own)
        write_for_shell(out, &dotted);
    else
        write_narrow_patterns(out, s, strchr(extension, '%') ? "" : extension);
}

/* Every name in the template's directories, since a narrower pattern may start more loosely. */
static pattern whole_directory(const char *template)
{
    char parent[PATH_MAX];
    const char *slash = strrchr(template, '/'), *name = slash ? slash + 1 : template;
    int size = (int)(name - template) + (*name == '.');
    snprintf(parent, sizeof parent, "%.*s", size, template);
    return from_template(parent, parent + size);
}

char *patterns_for_run(const char *pinned, uint64_t origin)
{
    const char *template = cli_short_path(pinned);
    survey s = {.origin = origin, .has_peers = strstr(pinned, "%r") || strstr(pinned, "%h")};
    glob(whole_directory(template).text, 0, NULL, &s.files);
    s.is_own = calloc(s.files.gl_pathc + 1, sizeof *s.is_own);
    mp_buffer text = {0};
    FILE *out = s.is_own ? mp_memory_file_open(&text) : NULL;
    if (out) {
        write_patterns(out, &s, template);
        fputc('\0', out);
    }
    globfree(&s.files);
    free(s.is_own);
    if (out && mp_memory_file_close(out))
        return (char *)text.items;
    free(text.items);
    return NULL;
}
