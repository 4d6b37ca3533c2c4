/* SPDX-License-Identifier: Apache-2.0 */
#include "read/gpu/probe_child.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "read/gpu/backend.h"
#include "read/gpu/bus.h"

enum {
    /* GPUs are read one by one, so that we know which GPU's call is stuck under the driver's lock.
     * After this time, a new thread reads the remaining GPUs and serves the later rounds. */
    HAND_OFF_MS = 250,
};

struct server {
    const struct gpu_reader *reader;
    struct library_search library;
    struct probe_shm *shm;
    int lock; /* the probes' lock file, until it is held; or -1 */
    struct probe_series driver, gpus[GPUS_MAX];
    atomic_bool busy[GPUS_MAX];
    bool is_listening;
    atomic_bool needs_listener; /* its thread starts once a round has read the GPUs */

    /* The current round. */
    atomic_uint count, next;
    pthread_mutex_t mutex; /* protects the fields below */
    struct probe_request request;
    unsigned hand_offs;
    bool is_reading; /* the thread that serves the rounds is reading GPUs */
    int overdue;     /* a timerfd, which runs while is_reading is true */
};

static void notify(struct probe_notice notice)
{
    child_send(&notice, sizeof notice);
}

static bool start_thread(void *(*run)(void *), struct server *server)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, run, server) == 0 && pthread_detach(thread) == 0;
}

static void measure(struct server *server, unsigned index, const struct measure_request *request)
{
    const struct probe_series *series = &server->gpus[index];
    struct metrics_slot *slot = &server->shm->metrics[index];
    if (atomic_exchange(&server->busy[index], true))
        return;
    if (series->slot && series->progress.last.result.end == PROBE_DONE &&
        request->serial != slot->serial)
        server->reader->measure_gpu(index, request, slot);
    server->busy[index] = false;
}

/* Reads the health of all GPUs before any metrics, so that a failing metric cannot hide a fault. */
static void read_gpus(struct server *server, struct probe_request request)
{
    uint64_t read = 0;
    for (unsigned i; (i = server->next++) < server->count;) {
        if (atomic_exchange(&server->busy[i], true))
            continue; /* still in a call of an earlier round */
        server->reader->read_gpu(&server->gpus[i], i, &request);
        probe_series_finish(&server->gpus[i]);
        server->busy[i] = false;
        read |= UINT64_C(1) << i;
    }
    for (unsigned i = 0; request.measure.serial && i < GPUS_MAX; i++)
        if (read >> i & 1)
            measure(server, i, &request.measure);
}

static void *forward_events(void *argument)
{
    const struct server *server = argument;
    for (;;) {
        struct probe_notice notice = {0};
        struct probe_progress progress;
        unsigned index = GPUS_MAX;
        int64_t began_ms = clock_uptime_ms();
        if (server->reader->await_event(server->count, &notice, &index)) {
            if (index < server->count && probe_shm_read(&server->shm->gpus[index], &progress))
                notice.pci = progress.now.gpu.pci;
            notify(notice);
        } else if (clock_uptime_ms() - began_ms < SECOND_MS) {
            sleep(1); /* a lost GPU fails every wait at once; the readings will report it */
        }
    }
    return NULL;
}

/* When the number of GPUs changes, an index may refer to a different GPU. */
static void reset_slots(struct server *server)
{
    for (unsigned i = 0; i < GPUS_MAX; i++) {
        if (atomic_exchange(&server->busy[i], true))
            continue;
        if (server->gpus[i].slot)
            probe_shm_post(server->gpus[i].slot, &(struct probe_progress){0});
        server->gpus[i].slot = NULL;
        server->busy[i] = false;
    }
}

/* A process that is stuck in the driver keeps its locks even after it is killed. So this lock makes
 * the next probe wait. */
static void take_lock(struct server *server, bool wait)
{
    if (wait)
        probe_series_begin_call(&server->driver, EARLIER_PROBE_CALL);
    if (child_guard_lock_file(server->lock, wait))
        server->lock = -1;
}

static void await_round(struct server *server)
{
    struct probe_request request;
    child_await(&request, sizeof request);
    if (server->lock >= 0)
        take_lock(server, !request.takes_over);

    server->next = GPUS_MAX; /* so that a thread from an earlier round reads no more GPUs */
    unsigned count = server->reader->list_gpus(&server->driver, &server->library);
    if (count && request.listen && !server->is_listening)
        server->needs_listener = server->is_listening = server->reader->listen(&server->driver);
    if (count != server->count)
        reset_slots(server);
    for (unsigned i = 0; i < count; i++)
        if (!server->gpus[i].slot)
            server->gpus[i] = (struct probe_series){&server->shm->gpus[i]};
    probe_series_finish(&server->driver);

    pthread_mutex_lock(&server->mutex);
    server->request = request;
    pthread_mutex_unlock(&server->mutex);
    server->count = count;
    server->next = 0;
}

/* With the mutex held. */
static void set_reading(struct server *server, bool is_reading)
{
    struct itimerspec wait = {.it_value.tv_nsec = is_reading ? HAND_OFF_MS * 1000000L : 0};
    server->is_reading = is_reading;
    timerfd_settime(server->overdue, 0, &wait, NULL);
}

/* Returns false if that took so long that another thread now serves the rounds. */
static bool finish_round(struct server *server)
{
    pthread_mutex_lock(&server->mutex);
    struct probe_request request = server->request;
    unsigned hand_offs = server->hand_offs;
    set_reading(server, true);
    pthread_mutex_unlock(&server->mutex);

    read_gpus(server, request);
    if (atomic_exchange(&server->needs_listener, false))
        start_thread(forward_events, server);

    pthread_mutex_lock(&server->mutex);
    bool serves = hand_offs == server->hand_offs;
    if (serves)
        set_reading(server, false);
    pthread_mutex_unlock(&server->mutex);
    notify((struct probe_notice){NOTICE_RESULTS});
    return serves;
}

static void *continue_serving(void *server)
{
    while (finish_round(server))
        await_round(server);
    return NULL;
}

static void *serve(void *server)
{
    await_round(server);
    return continue_serving(server);
}

/* Blocks until a round has taken HAND_OFF_MS, and then starts a thread to continue it. */
static void hand_off_when_overdue(struct server *server)
{
    uint64_t expiries;
    if (read(server->overdue, &expiries, sizeof expiries) < 0)
        return;
    pthread_mutex_lock(&server->mutex);
    if (server->is_reading && start_thread(continue_serving, server)) {
        server->hand_offs++;
        server->is_reading = false;
    }
    pthread_mutex_unlock(&server->mutex);
}

void probe_serve_if_child(int argc, char **argv)
{
    static struct server server;
    if (argc != 6 || strcmp(argv[1], PROBE_COMMAND) != 0)
        return;

    server.library = (struct library_search){argv[2], argv[3], argv[4]};
    server.shm = child_begin(sizeof *server.shm);
    server.shm->vendor = bus_vendor(server.library.root);
    server.reader = gpu_readers[server.shm->vendor];
    server.lock = open(argv[5], O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    server.driver = (struct probe_series){&server.shm->driver};
    pthread_mutex_init(&server.mutex, NULL);
    server.overdue = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (server.overdue < 0 || !start_thread(serve, &server))
        serve(&server); /* without threads, a stuck call blocks the other GPUs */
    for (;;)
        hand_off_when_overdue(&server);
}
