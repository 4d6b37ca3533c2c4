/* SPDX-License-Identifier: Apache-2.0 */
#include "read/nvidia/nvml.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "catalog/nvidia/nvml_codes.h"
#include "read/nvidia/nvml_metrics.h"

enum {
    /* GPUs are read one by one, so that a call stuck under the driver's lock is blamed on the
     * right one. After this long, another thread goes on with the rest, and serves later rounds. */
    HAND_OFF_MS = 250,
    EVENT_WAIT_MS = 60000,
};

struct session {
    struct nvml_api api;
    struct library_search library;
    struct board *board;
    int lock; /* the probes' lock file, until it is held; or -1 */
    struct series driver, gpus[GPUS_MAX];
    atomic_bool busy[GPUS_MAX];
    struct nvml_event_set *_Atomic events;

    /* The round in hand. */
    atomic_uint count, next;
    pthread_mutex_t mutex; /* for the rest */
    struct probe_request request;
    unsigned hand_offs;
    bool is_reading; /* the thread that serves the rounds is reading GPUs */
    int overdue;     /* a timerfd, which runs while it is */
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
static void read_gpus(struct session *session, struct probe_request request)
{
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

/* When the number of GPUs changes, an index may stand for another GPU than before. */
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

/* A process stuck in the driver keeps its locks even once killed, so this holds back the next. */
static void take_lock(struct session *session, bool wait)
{
    if (wait)
        series_begin_call(&session->driver, EARLIER_PROBE_CALL);
    if (flock(session->lock, wait ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 || wait)
        session->lock = -1;
}

static void await_round(struct session *session)
{
    struct probe_request request;
    child_await(&request, sizeof request);
    if (session->lock >= 0)
        take_lock(session, !request.takes_over);

    session->next = GPUS_MAX; /* so that a late thread starts on nothing */
    unsigned count = series_read_driver(&session->driver, &session->library);
    if (count && request.listen)
        start_listening(session);
    if (count != session->count)
        forget_gpus(session);
    for (unsigned i = 0; i < count; i++)
        if (!session->gpus[i].slot)
            session->gpus[i] = (struct series){&session->api, &session->board->gpus[i]};
    series_finish(&session->driver);

    pthread_mutex_lock(&session->mutex);
    session->request = request;
    pthread_mutex_unlock(&session->mutex);
    session->count = count;
    session->next = 0;
}

/* With the mutex held. */
static void set_reading(struct session *session, bool is_reading)
{
    struct itimerspec wait = {.it_value.tv_nsec = is_reading ? HAND_OFF_MS * 1000000L : 0};
    session->is_reading = is_reading;
    timerfd_settime(session->overdue, 0, &wait, NULL);
}

/* Returns false if that took so long that another thread now serves the rounds. */
static bool finish_round(struct session *session)
{
    pthread_mutex_lock(&session->mutex);
    struct probe_request request = session->request;
    unsigned hand_offs = session->hand_offs;
    set_reading(session, true);
    pthread_mutex_unlock(&session->mutex);

    read_gpus(session, request);

    pthread_mutex_lock(&session->mutex);
    bool serves = hand_offs == session->hand_offs;
    if (serves)
        set_reading(session, false);
    pthread_mutex_unlock(&session->mutex);
    notify((struct probe_notice){NOTICE_LOOK});
    return serves;
}

static void *serve_on(void *session)
{
    while (finish_round(session))
        await_round(session);
    return NULL;
}

static void *serve(void *session)
{
    await_round(session);
    return serve_on(session);
}

/* Blocks until a round has taken HAND_OFF_MS, and then starts a thread to go on with it. */
static void hand_off_when_overdue(struct session *session)
{
    uint64_t expiries;
    if (read(session->overdue, &expiries, sizeof expiries) < 0)
        return;
    pthread_mutex_lock(&session->mutex);
    if (session->is_reading && start_thread(serve_on, session)) {
        session->hand_offs++;
        session->is_reading = false;
    }
    pthread_mutex_unlock(&session->mutex);
}

void nvml_serve_if_child(int argc, char **argv)
{
    static struct session session;
    if (argc != 6 || strcmp(argv[1], PROBE_COMMAND) != 0)
        return;

    session.library = (struct library_search){argv[2], argv[3], argv[4]};
    session.board = child_begin(sizeof *session.board);
    session.lock = open(argv[5], O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    session.driver = (struct series){&session.api, &session.board->driver};
    pthread_mutex_init(&session.mutex, NULL);
    session.overdue = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (session.overdue < 0 || !start_thread(serve, &session))
        serve(&session); /* then a stuck call holds up the other GPUs */
    for (;;)
        hand_off_when_overdue(&session);
}
