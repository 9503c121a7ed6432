/* How much each part of a history matters to a reader of the page. */
#ifndef MP_REPORT_HTML_WEIGHTS_H
#define MP_REPORT_HTML_WEIGHTS_H

#include "lib/report/model.h"

typedef struct {
    double *stacks; /* with all that they call */
    double *headlines, *threads, *processes;
    double total;
} mp_weights;

/* False if there is no memory. Free the weights either way. */
bool mp_weights_find(mp_weights *weights, const mp_history *history, const mp_names *names);
void mp_weights_free(mp_weights *weights);

#endif
