#include "lib/report/tables/remarks.h"

#include "lib/base/text.h"
#include "lib/diagnose/complaint.h"

#include <string.h>

void mp_remarks_add(void *remarks, const char *notice)
{
    mp_table_remarks *to = remarks;
    char *safe = mp_text_escaped(MP_TEXT_TERMINAL, notice);
    if (mp_store_note(&to->store, safe))
        mp_intern(&to->store, &to->notices, safe);
    free(safe);
}

void mp_remarks_add_inputs(mp_table_remarks *remarks, mp_reader *reader)
{
    mp_complaint complaint;
    for (size_t i = 0; i < mp_reader_input_count(reader); i++)
        for (int part = 0; part < MP_COMPLAINT_PARTS; part++)
            if (mp_complain_of_input(&complaint, reader, i, part))
                mp_remarks_add(remarks, complaint.text);
}

void mp_remarks_add_report(mp_table_remarks *remarks, const mp_report *report)
{
    mp_quality_text(remarks->words, report);
    for (size_t i = 0; i < report->notices.count; i++)
        mp_remarks_add(remarks, report->notices.items[i]);
}

void mp_remarks_copy(mp_table_remarks *remarks, const mp_table_remarks *from)
{
    memcpy(remarks->words, from->words, sizeof remarks->words);
    for (size_t i = 0; i < from->notices.copies.count; i++)
        mp_remarks_add(remarks, from->notices.copies.items[i]);
}

void mp_remarks_free(mp_table_remarks *remarks)
{
    mp_texts_clear(&remarks->store, &remarks->notices);
}
