/* Which numbers each type of event has, as in the table of spec/events.md. */
#ifndef MP_LIBFMT_EVENT_TYPES_H
#define MP_LIBFMT_EVENT_TYPES_H

/* The MP_HAS_ bits of the numbers that the type lists: all for a skippable type, and -1 for a type
 * that may not be stored. */
int mp_event_type_mask(unsigned type);

#endif
