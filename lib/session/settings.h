/* What the user asks of a capture. Each setting is an MP_* variable and an option of mprun, and
 * both go through the one parser here. Nothing here allocates. */
#ifndef MP_SESSION_SETTINGS_H
#define MP_SESSION_SETTINGS_H

#include "libfmt/parity.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { MP_OBJECTS_NONE, MP_OBJECTS_SAMPLED, MP_OBJECTS_ALL } mp_object_mode;

/* Texts point into what was parsed. A 0 or NULL means that the feature is off. */
typedef struct {
    const char *output, *only;
    uint64_t tick;
    uint64_t sample_interval, minimum_lifetime;
    uint64_t delay, duration;
    uint64_t start_above; /* a process clears its copy once it has started */
    uint64_t max_size, rotate_size, rotate_time;
    uint64_t max_pause; /* of a search in a process that runs on */
    uint64_t keep_size, keep_time;
    int toggle_signal;
    mp_object_mode python_objects;
    bool native_stacks, python_stacks, interpreter_frames;
    bool no_children, no_resident, paused;
    uint8_t codec;   /* as a record stores it */
    unsigned parity; /* in percent */
    bool find_lost, no_find_lost;
} mp_settings;

/* The size cap, less what the keeper's last parity will take; 0 for none. */
static inline uint64_t mp_settings_room(const mp_settings *settings)
{
    return mp_parity_room_before_closing(settings->max_size, settings->parity);
}

static inline bool mp_settings_rotate(const mp_settings *settings)
{
    return settings->rotate_size || settings->rotate_time;
}

static inline bool mp_settings_keep(const mp_settings *settings)
{
    return settings->keep_size || settings->keep_time;
}

typedef struct {
    const char *option, *variable;
    const char *expected; /* for error messages; NULL for a switch */
    bool (*parse)(mp_settings *settings, const char *text);
    bool may_be_bare; /* the option needs no value, and then has the value 1, as a switch does */
} mp_setting;

enum { MP_SETTING_COUNT = 23 };
extern const mp_setting mp_setting_table[MP_SETTING_COUNT];

/* Returns the first setting whose value is bad, or NULL. An empty variable counts as unset. */
const mp_setting *mp_settings_read(mp_settings *settings, char *const *environment);

#endif
