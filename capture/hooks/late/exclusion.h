/* Keeps the loader and fork out while the process's linkage is edited.
 *
 * A library that is being relocated must not have its pages made read-only again. And a child that
 * was forked while another thread went through the loader's list could never load a library. */
#ifndef MP_CAPTURE_LATE_EXCLUSION_H
#define MP_CAPTURE_LATE_EXCLUSION_H

/* Runs a step under the loader's lock, while no thread forks. One caller at a time. */
void mp_run_exclusively(void (*step)(void));

#endif
