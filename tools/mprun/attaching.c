#include "tools/mprun/attaching.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/base/text.h"
#include "lib/keeper/attach/agent.h"
#include "lib/keeper/attach/network.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/attach/window.h"
#include "lib/keeper/death.h"
#include "tools/common/cli.h"
#include "tools/common/permissions.h"
#include "tools/mprun/closing.h"
#include "tools/mprun/destination.h"
#include "tools/mprun/launch.h"
#include "tools/mprun/signals.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MILLISECOND = 1000000, STEP_MS = 50, SHORT_STEP_MS = 2, LAST_SCAN_MS = 2000 };

typedef struct {
    const run_options *options;
    mp_keeper *k;
    uint32_t pid;
    mp_agent agent;
    bool can_be_reached;
    bool is_ready, was_refused, has_had_enough, agent_has_ended;
} attached_run;

static bool identify_target(uint32_t *pid, char *name, size_t size)
{
    char path[MP_PROC_PATH_MAX];
    /* top and ps show threads' ids too. */
    uint32_t process = (uint32_t)mp_status_number(*pid, "Tgid");
    if (!process || mp_pid_has_ended(process, -1)) {
        cli_say("cannot attach to process %u: there is no such process", *pid);
        return false;
    }
    if (mp_proc_id(process) != process) {
        cli_say("cannot attach to process %u: /proc is that of another pid namespace; mount this "
                "one's",
                *pid);
        return false;
    }
    *pid = process;
    mp_os_read_text(mp_proc_path(path, process, "comm"), name, size);
    name[strcspn(name, "\n")] = 0;
    return true;
}

/* Under --keep the processes stream too, but to a file. */
static bool is_streamed(const mp_keeper *k)
{
    return k->run.streamed && !mp_settings_keep(k->settings);
}

static bool choose_output(const run_options *options, mp_keeper *k, uint32_t pid)
{
    mp_name_facts facts = {k->run.origin, pid, 0};
    char path[PATH_MAX];
    if (!mp_template_pin(k->pinned, options->settings.output, options->command[0], pid) ||
        !mp_capture_name(path, k->pinned, &facts, 0)) {
        cli_say("the output's path is too long, or its directory is gone; choose another with -o");
        return false;
    }
    if (options->force)
        k->run.umask |= permissions_denied_by(path);
    return is_streamed(k) || destination_check(path, options->force);
}

/* The window begins and ends from outside, at one moment for all processes. */
static void list_settings(char *variables[MP_SETTING_COUNT + 1])
{
    unsetenv("MP_DURATION");
    unsetenv("MP_START_ABOVE");
    size_t count = 0;
    for (size_t i = 0; i < MP_SETTING_COUNT; i++) {
        const char *name = mp_setting_table[i].variable, *value = getenv(name);
        if (value)
            variables[count++] = (char *)value - strlen(name) - 1;
    }
    variables[count] = NULL;
}

/* For what must not come before a refusal that can be foreseen: a long wait, or a removal. */
static bool can_attach(const attached_run *a, const char *library, char *const *variables)
{
    mp_injection trial = {a->pid, MP_ATTACH, variables, library, .only_checks = true};
    mp_inject(&trial);
    if (trial.outcome == MP_INJECTION_REFUSED)
        cli_say("cannot attach to process %u: %s", a->pid, trial.why);
    return trial.outcome != MP_INJECTION_REFUSED;
}

static bool start_agent(attached_run *a, const char *library)
{
    const mp_settings *settings = &a->options->settings;
    char *variables[MP_SETTING_COUNT + 1];
    bool replaces = a->options->force && !is_streamed(a->k);
    bool has_output = setenv("MP_OUTPUT", a->k->pinned, 1) == 0;
    list_settings(variables);
    if ((replaces || settings->start_above) && !a->options->volunteer_fd &&
        !can_attach(a, library, variables))
        return false;
    /* Now, so that the process need not wait for it. */
    if (replaces) {
        mp_keeper_will_replace(a->k);
        mp_keeper_settle_replacement(a->k, true);
    }
    mp_window_prepare(a->pid);
    a->can_be_reached = mp_callers_listen_beside(&a->k->callers, &a->k->run, a->pid);
    const mp_agent_orders orders = {
        a->pid,    !settings->no_children,  settings->start_above, a->k->run, library,
        variables, a->options->volunteer_fd};
    if (!has_output || !mp_agent_start(&a->agent, &orders)) {
        cli_say("cannot start a process: %s", strerror(errno));
        return false;
    }
    if (settings->start_above && !a->options->quiet)
        cli_say("waiting for the RSS of process %u%s to pass %s", a->pid,
                settings->no_children ? "" : " or a child",
                mp_text_bytes(settings->start_above).text);
    return true;
}

static void announce(const attached_run *a, uint32_t count)
{
    const mp_settings *settings = &a->options->settings;
    char more[48] = "";
    if (count > 1)
        snprintf(more, sizeof more, " and %u more", count - 1);
    if (a->options->quiet || a->options->volunteer_fd)
        return;
    if (settings->duration)
        cli_say("recording process %u%s for %s", a->pid, more,
                mp_text_duration(settings->duration).text);
    else
        cli_say("recording process %u%s; Ctrl-C ends that, and leaves it running", a->pid, more);
}

static void take_report(attached_run *a, const mp_agent_report *report)
{
    char text[MP_INJECTION_TEXT_MAX + 64];
    switch (report->news) {
    case MP_AGENT_REFUSED:
        a->was_refused = true;
        cli_say("cannot attach to process %u: %s", report->pid, report->why);
        if (!a->can_be_reached && strstr(report->why, "reach mprun"))
            cli_say("it is in another network namespace, and entering that takes CAP_SYS_ADMIN");
        break;
    case MP_AGENT_OMITTED:
        snprintf(text, sizeof text, "process %u is not recorded: %s", report->pid, report->why);
        mp_run_roster_omit(&a->k->roster, text);
        break;
    case MP_AGENT_READY:
        a->is_ready = true;
        announce(a, report->count);
        break;
    case MP_AGENT_ENOUGH:
        a->has_had_enough = true;
        break;
    case MP_AGENT_STILL_HOOKED:
        cli_say("process %u records no more, but its calls still pass through idle hooks: %s",
                report->pid, report->why);
        break;
    default:
        a->agent_has_ended = true;
    }
}

static void step(attached_run *a, int most_ms)
{
    mp_keeper_step(a->k, a->agent.fd, most_ms);
    signals_relay();
    for (mp_agent_report report; !a->agent_has_ended && (report = mp_agent_hear(&a->agent)).news;)
        take_report(a, &report);
}

static void record(attached_run *a)
{
    uint64_t duration = a->options->settings.duration, now = mp_monotonic_now();
    uint64_t end = duration ? now + duration : UINT64_MAX;
    for (; now < end && !signals_interrupted() && !a->has_had_enough; now = mp_monotonic_now()) {
        if (!a->k->watches.count && mp_pid_has_ended(a->pid, -1))
            return;
        step(a, (int)MP_LOWER((end - now) / MILLISECOND + 1, STEP_MS));
    }
}

static void step_while_busy(attached_run *a, uint64_t deadline)
{
    while (mp_window_is_busy(a->k) && !signals_interrupted() && mp_monotonic_now() < deadline)
        step(a, SHORT_STEP_MS);
}

/* A second interruption cuts these short. */
static void take_last_readings(attached_run *a)
{
    signals_forget_interruption();
    mp_window_scan(a->k);
    step_while_busy(a, mp_monotonic_now() + (uint64_t)LAST_SCAN_MS * MILLISECOND);
    if (!signals_interrupted())
        mp_window_search(a->k, a->k->settings->find_lost || getenv("MP_MAX_PAUSE"));
    step_while_busy(a, UINT64_MAX);
}

/* A child that is forked meanwhile still opens a stream. */
static void detach(attached_run *a)
{
    if (a->agent_has_ended && a->is_ready)
        cli_say("mp-agent was killed, so idle hooks may stay in process %u; attach again to remove "
                "them",
                a->pid);
    for (size_t i = 0; i < a->k->watches.count; i++)
        mp_agent_mention(&a->agent, a->k->watches.items[i]->pid);
    mp_window_end(a->k, false);
    mp_agent_dismiss(&a->agent);
    while (!a->agent_has_ended) {
        step(a, STEP_MS);
        mp_window_end(a->k, false);
    }
    mp_callers_refuse(&a->k->callers);
    do {
        mp_keeper_step(a->k, -1, 0);
        mp_window_end(a->k, true);
    } while (a->k->watches.count);
}

static int finish(const attached_run *a)
{
    mp_keeper *k = a->k;
    const bool quiet = a->options->quiet;
    mp_keeper_let_go(k);
    if (a->was_refused && !k->outcomes.count && !k->roster.unrecorded)
        return EXIT_MPRUN_FAILED;
    closing_finish_files(k);
    signals_forget_interruption();
    signals_exit_if_interrupted(0, quiet ? NULL
                                         : "mprun: summary cut short; mpreport has the figures\n");
    closing_embed_symbols(k);
    /* A block has a peak of its own, so growth is not the view to suggest. */
    k->run.attached = !a->options->volunteer_fd;
    if (!k->outcomes.count && !a->is_ready && !a->was_refused)
        cli_say("nothing was recorded: the run ended before process %u was attached to", a->pid);
    else if (!k->outcomes.count && !a->was_refused)
        cli_say("nothing was recorded: neither process %u nor a child of it was selected", a->pid);
    else if (!quiet)
        closing_summary(k, 0);
    return k->outcomes.count && !a->was_refused ? EXIT_DONE : EXIT_MPRUN_FAILED;
}

int attach_and_record(run_options *options, mp_keeper *k)
{
    static char name[64], *command[] = {name, NULL};
    attached_run a = {options, k, .pid = options->attached_pid};
    int stream_fd;
    options->command = command;
    if (!identify_target(&a.pid, name, sizeof name) ||
        !destination_open_stream(options, &(mp_name_facts){k->run.origin, a.pid, 0}, &stream_fd))
        return EXIT_MPRUN_FAILED;
    k->run.first_pid = a.pid;
    k->run.attached = true;
    if (signals_begin() < 0 || !mp_keeper_open(k, &options->settings, stream_fd)) {
        cli_say("cannot set up: %s", strerror(errno));
        return EXIT_MPRUN_FAILED;
    }
    signals_take_all_as_own();
    if (!choose_output(options, k, a.pid))
        return EXIT_MPRUN_FAILED;
    char *library = launch_find_library();
    bool started = library && start_agent(&a, library);
    free(library);
    if (!started)
        return EXIT_MPRUN_FAILED;
    mp_keeper_program_started(a.agent.pid);
    while (!a.is_ready && !a.agent_has_ended && !signals_interrupted())
        step(&a, STEP_MS);
    /* The files have their names by now, and no wait status will tell how this process ends. */
    k->run.first_pid = 0;
    if (a.is_ready) {
        record(&a);
        take_last_readings(&a);
    }
    detach(&a);
    return finish(&a);
}
