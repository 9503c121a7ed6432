#include "lib/keeper/search/listing.h"

#include "lib/base/clock.h"
#include "lib/session/descriptors.h"

#include <poll.h>
#include <unistd.h>

/* A follower that is stopped must not keep the process waiting. */
enum { PATIENCE_NS = 2000000000, NAP_MS = 100 };

typedef struct {
    const mp_ledger *ledger;
    size_t process;
    mp_listed_taker *take;
    void *context;
} lister;

bool mp_listing_is_possible(const mp_replay *replay, size_t process)
{
    return !mp_replay_process(replay, process)->lost_events &&
           !mp_replay_journal(replay)->missed_blocks.count;
}

/* No real size needs the top byte. */
static mp_status give(const lister *l, const mp_event *held, unsigned flags)
{
    const mp_listed item = {held->address, held->size & UINT64_MAX >> 8, flags & UINT8_MAX};
    return item.size != held->size || l->take(l->context, item) ? MP_OK : MP_NOMEM;
}

static mp_status give_block(void *context, uint32_t site_index, const mp_event *held)
{
    const lister *l = context;
    const mp_site *site = &l->ledger->sites.items[site_index];
    return give(l, held,
                (site->kind == MP_SITE_OBJECTS ? MP_LISTED_OBJECT : 0) |
                    (site->process != l->process ? MP_LISTED_INHERITED : 0) |
                    (held->weight ? MP_LISTED_SAMPLE : 0));
}

static mp_status give_mapping(void *context, uint32_t site, const mp_event *held)
{
    (void)site;
    return give(context, held, MP_LISTED_MAPPING);
}

bool mp_listing_give(mp_replay *replay, size_t process, mp_listed_taker *take, void *context)
{
    lister l = {mp_replay_ledger(replay), process, take, context};
    const bool blind = mp_replay_process(replay, process)->blind;
    return mp_replay_each_block(replay, process, MP_MEMORY_HEAP, 0, give_block, &l) == MP_OK &&
           mp_replay_each_mapping(replay, process, 0, give_mapping, &l) == MP_OK &&
           give(&l, &(mp_event){0}, MP_LISTED_END | (blind ? MP_LISTED_BLIND : 0)) == MP_OK;
}

static bool ask(int requests, mp_listing_request request, int answer)
{
    struct iovec part = {&request, sizeof request};
    return mp_send_descriptors(requests, (struct msghdr){.msg_iov = &part, .msg_iovlen = 1},
                               &answer, 1);
}

int mp_listing_hear(int requests, mp_listing_request *request)
{
    struct iovec part = {request, sizeof *request};
    int fds[MP_MOST_DESCRIPTORS];
    mp_receive_descriptors(requests, (struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, fds);
    return fds[0];
}

static bool take_answer(int socket, mp_listed_taker *take, void *context)
{
    mp_listed items[MP_LISTED_PER_PACKET];
    for (;;) {
        const uint64_t deadline = mp_monotonic_now() + PATIENCE_NS;
        while (poll(&(struct pollfd){socket, POLLIN, 0}, 1, NAP_MS) <= 0)
            if (mp_monotonic_now() > deadline)
                return false;
        const ssize_t size = recv(socket, items, sizeof items, 0);
        if (size <= 0)
            return false;
        for (size_t i = 0; i < (size_t)size / sizeof *items; i++) {
            if (!take(context, items[i]))
                return false;
            if (items[i].flags & MP_LISTED_END)
                return true;
        }
    }
}

bool mp_listing_fetch(int requests, const mp_listing_request *request, mp_listed_taker *take,
                      void *context)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        return false;
    const bool has_asked = ask(requests, *request, ends[1]);
    close(ends[1]);
    const bool is_whole = has_asked && take_answer(ends[0], take, context);
    close(ends[0]);
    return is_whole;
}
