#include "lib/report/views/residence.h"

static bool create(mp_pass *pass)
{
    if (pass->status != MP_OK)
        return false;
    mp_residence *added = calloc(1, sizeof *added);
    if (!added) {
        pass->status = MP_NOMEM;
        return false;
    }
    added->next = pass->residence;
    pass->residence = added;
    return true;
}

static bool begin_survey(mp_pass *pass, uint64_t from)
{
    if (create(pass) &&
        !mp_survey_begin(&pass->residence->survey, pass->reader, pass->replay, from))
        pass->status = MP_NOMEM;
    return pass->status == MP_OK;
}

void mp_residence_survey_along(mp_pass *pass)
{
    if (begin_survey(pass, pass->subject->from))
        pass->residence->surveying = true;
}

void mp_residence_read_spare(mp_pass *pass, uint64_t time)
{
    if (pass->status != MP_OK || pass->query->memory != MP_MEMORY_HEAP)
        return;
    mp_residence *surveyed = pass->residence;
    surveyed->history.is_joined = pass->unseen != NULL;
    if (!mp_spare_history_read(&surveyed->history, pass->replay, &surveyed->survey, time))
        pass->status = MP_NOMEM;
}

/* As with what is live, a process that ends at the very time `at` still counts. */
static mp_status read_scans(mp_pass *pass, uint64_t until, uint64_t at)
{
    mp_batch batch;
    mp_status status = mp_reader_select(pass->reader, 0, until, pass->counted);
    while (status == MP_OK && (status = mp_reader_next(pass->reader, &batch)) == MP_OK) {
        for (const mp_event *event = batch.events; event < batch.events + batch.count; event++) {
            if (event->type <= MP_EVENT_FAILED ||
                (event->type == MP_EVENT_END && event->time == at))
                continue;
            if (!mp_survey_take(&pass->residence->survey, batch.stream, event))
                return MP_NOMEM;
        }
    }
    return status == MP_END ? mp_reader_select(pass->reader, 0, UINT64_MAX, NULL) : status;
}

static void begin_account(mp_pass *pass, const mp_survey *survey, uint64_t at)
{
    mp_account *account = &pass->residence->account;
    if (pass->status == MP_OK)
        pass->status =
            mp_account_begin(account, pass->reader, survey, pass->replay, at, pass->account_flags);
    if (pass->query->unseen == MP_UNSEEN_ADDED)
        account->unseen = pass->unseen;
}

static bool account_for(mp_pass *pass, const mp_survey *survey, uint64_t at)
{
    mp_account *account = &pass->residence->account;
    begin_account(pass, survey, at);
    if (at && mp_pass_run(pass, at))
        pass->status = mp_account_settle_idle(account);
    uint64_t moment = MP_HIGHER(at ? at : survey->time, pass->subject->from);
    return account->process_count ? mp_pass_run(pass, moment + 1) : mp_pass_run_all(pass);
}

bool mp_residence_run(mp_pass *pass, uint64_t at)
{
    const mp_subject *subject = pass->subject;
    if (!begin_survey(pass, at ? UINT64_MAX : subject->from))
        return false;
    pass->status = read_scans(pass, at ? at + 1 : subject->to, at);
    return account_for(pass, &pass->residence->survey, at);
}

bool mp_residence_run_after(mp_pass *pass, const mp_pass *surveyed)
{
    return create(pass) && account_for(pass, &surveyed->residence->survey, 0);
}

mp_residence *mp_residence_add(mp_pass *pass, mp_survey *moment)
{
    if (!create(pass))
        return NULL;
    mp_residence *added = pass->residence;
    added->survey = *moment;
    *moment = (mp_survey){0};
    begin_account(pass, &added->survey, 0);
    return pass->status == MP_OK ? added : NULL;
}

mp_site_residence mp_residence_of(const mp_pass *pass, size_t index)
{
    const mp_site *site = &pass->ledger->sites.items[index];
    if (!pass->residence || index >= pass->residence->account.sites.count || !site->counted ||
        site->memory != pass->query->memory)
        return (mp_site_residence){0};
    return pass->residence->account.sites.items[index];
}
