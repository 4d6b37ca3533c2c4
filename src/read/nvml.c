/* SPDX-License-Identifier: Apache-2.0 */
#include "read/nvml.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "catalog/nvml_codes.h"
#include "read/nvml_metrics.h"

enum {
    /* GPUs are read one by one, so that a call stuck under the driver's lock is blamed on the
     * right one. After this long, another thread goes on with the rest. */
    HAND_OFF_MS = 250,
    EVENT_WAIT_MS = 60000,
};

struct session {
    struct nvml_api api;
    struct board *board;
    struct series driver, gpus[GPUS_MAX];
    atomic_bool busy[GPUS_MAX];
    struct nvml_event_set *_Atomic events;

    /* The round in hand. */
    atomic_uint count, next;
    struct probe_request request;
    pthread_mutex_t request_lock;
    int finished; /* an eventfd, because a semaphore's timeout goes by the wall clock */
};

static void notify(struct probe_notice notice)
{
    child_send(&notice, sizeof notice);
}

static bool start_thread(void *(*run)(void *), struct session *session)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, run, session) == 0 && pthread_detach(thread) == 0;
}

static void measure(struct session *session, unsigned index, const struct measure_request *request)
{
    struct series *series = &session->gpus[index];
    struct metrics_slot *slot = &session->board->metrics[index];
    if (atomic_exchange(&session->busy[index], true))
        return;
    if (series->slot && series->posting.last.result.end == PROBE_DONE &&
        request->serial != slot->serial)
        series_measure(series, index, request, slot);
    session->busy[index] = false;
}

/* Health comes first for them all, so that trouble with a metric cannot hide a fault. */
static void *read_gpus(void *argument)
{
    struct session *session = argument;
    pthread_mutex_lock(&session->request_lock);
    struct probe_request request = session->request;
    pthread_mutex_unlock(&session->request_lock);

    uint64_t read = 0;
    for (unsigned i; (i = session->next++) < session->count;) {
        if (atomic_exchange(&session->busy[i], true))
            continue; /* still in a call of an earlier round */
        series_read_gpu(&session->gpus[i], i, &request, session->events);
        session->busy[i] = false;
        read |= UINT64_C(1) << i;
    }
    for (unsigned i = 0; request.measure.serial && i < GPUS_MAX; i++)
        if (read >> i & 1)
            measure(session, i, &request.measure);
    notify((struct probe_notice){NOTICE_LOOK});
    eventfd_write(session->finished, 1);
    return NULL;
}

static struct pci_address address_of(const struct session *session,
                                     const struct nvml_device *device)
{
    struct posting posting;
    for (unsigned i = 0; i < session->count; i++)
        if (session->gpus[i].device == device && board_read(&session->board->gpus[i], &posting))
            return posting.now.gpu.pci;
    return (struct pci_address){""};
}

static void *pass_on_events(void *argument)
{
    const struct session *session = argument;
    for (;;) {
        struct nvml_event event = {0};
        int64_t began_ms = clock_uptime_ms();
        int code = session->api.nvmlEventSetWait_v2(session->events, &event, EVENT_WAIT_MS);
        if (code == NVML_CODE_SUCCESS)
            notify(
                (struct probe_notice){event.type == NVML_API_EVENT_XID ? NOTICE_XID : NOTICE_EVENT,
                                      address_of(session, event.device), (uint32_t)event.data});
        else if (clock_uptime_ms() - began_ms < SECOND_MS)
            sleep(1); /* a lost GPU fails every wait at once; the readings will report it */
    }
    return NULL;
}

static void start_listening(struct session *session)
{
    const struct nvml_api *api = &session->api;
    struct nvml_event_set *events = NULL;
    if (session->events || !api->nvmlEventSetCreate || !api->nvmlEventSetWait_v2)
        return;
    series_begin_call(&session->driver, "nvmlEventSetCreate");
    if (api->nvmlEventSetCreate(&events) != NVML_CODE_SUCCESS)
        return;
    session->events = events;
    start_thread(pass_on_events, session);
}

/* Another number of GPUs gives each index another meaning. */
static void forget_gpus(struct session *session)
{
    for (unsigned i = 0; i < GPUS_MAX; i++) {
        if (atomic_exchange(&session->busy[i], true))
            continue;
        if (session->gpus[i].slot)
            board_post(session->gpus[i].slot, &(struct posting){0});
        session->gpus[i].slot = NULL;
        session->busy[i] = false;
    }
}

static void run_round(struct session *session, const struct library_search *library,
                      struct probe_request request)
{
    session->next = GPUS_MAX; /* so that a late thread starts on nothing */
    unsigned count = series_read_driver(&session->driver, library);
    if (count && request.listen)
        start_listening(session);
    if (count != session->count)
        forget_gpus(session);
    for (unsigned i = 0; i < count; i++)
        if (!session->gpus[i].slot)
            session->gpus[i] = (struct series){&session->api, &session->board->gpus[i]};
    series_finish(&session->driver);

    eventfd_read(session->finished, &(eventfd_t){0});
    pthread_mutex_lock(&session->request_lock);
    session->request = request;
    pthread_mutex_unlock(&session->request_lock);
    session->count = count;
    session->next = 0;
    do {
        if (!start_thread(read_gpus, session))
            read_gpus(session);
        if (poll(&(struct pollfd){.fd = session->finished, .events = POLLIN}, 1, HAND_OFF_MS) == 1)
            return;
    } while (session->next < count);
    notify((struct probe_notice){NOTICE_LOOK});
}

/* A process stuck in the driver keeps its locks even once killed, so this holds back the next.
 * Returns whether the lock is now held. */
static bool take_lock(struct session *session, int lock, bool wait)
{
    if (wait)
        series_begin_call(&session->driver, EARLIER_PROBE_CALL);
    return flock(lock, wait ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 || wait;
}

void nvml_serve_if_child(int argc, char **argv)
{
    static struct session session;
    if (argc != 6 || strcmp(argv[1], PROBE_COMMAND) != 0)
        return;

    session.board = child_begin(sizeof *session.board);
    session.driver = (struct series){&session.api, &session.board->driver};
    pthread_mutex_init(&session.request_lock, NULL);
    session.finished = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int lock = open(argv[5], O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    for (bool needs_lock = lock >= 0;;) {
        struct probe_request request;
        child_await(&request, sizeof request);
        needs_lock = needs_lock && !take_lock(&session, lock, !request.takes_over);
        run_round(&session, &(struct library_search){argv[2], argv[3], argv[4]}, request);
    }
}
