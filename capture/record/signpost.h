/* Shows the keeper where this process's Python keeps its stacks, so that it can sample them. */
#ifndef MP_CAPTURE_SIGNPOST_H
#define MP_CAPTURE_SIGNPOST_H

/* If that has changed. The caller holds the timer lock and a lane, or all lanes. */
void mp_signpost_publish(void);

#endif
