/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/device_plugin/forward.h"

#include <deviceplugin.pb-c.h>
#include <stdlib.h>

#include "base/map.h"

#define METHOD_PREFER "/v1beta1.DevicePlugin/GetPreferredAllocation"

enum {
    PREFER_TIMEOUT_MS = 3000, /* the kubelet admits no other pod meanwhile */
    OTHER_TIMEOUT_MS = 120000,
};

struct forward {
    struct grpc_call *served, *asked;
    V1beta1__PreferredAllocationRequest *preference; /* if that is what it is */
    LIST_ENTRY(forward) peers;
};

static void forward_free(struct forward *forward)
{
    LIST_REMOVE(forward, peers);
    grpc_release(&forward->preference);
    free(forward);
}

void forwards_clear(struct forwards *forwards)
{
    while (!LIST_EMPTY(forwards))
        forward_free(LIST_FIRST(forwards));
}

/* Those that must be included, and then the first that are available. The result borrows the ids.
 */
static V1beta1__ContainerPreferredAllocationResponse *
choose(const V1beta1__ContainerPreferredAllocationRequest *request)
{
    size_t musts = request->n_must_include, all = musts + request->n_available;
    V1beta1__ContainerPreferredAllocationResponse *choice = xcalloc(1, sizeof *choice);
    v1beta1__container_preferred_allocation_response__init(choice);
    choice->ids = xcalloc(all + 1, sizeof(char *));

    AUTO(map_clear) struct map chosen = {0};
    for (size_t i = 0; i < all && (i < musts || (int64_t)choice->n_ids < request->size); i++) {
        char *id = i < musts ? request->must_include[i] : request->available[i - musts];
        if (!map_get(&chosen, span_of(id)))
            map_add(&chosen, choice->ids[choice->n_ids++] = id, id);
    }
    return choice;
}

/* NVIDIA's plugin asks NVML about every GPU for this, so one that is lost fails pods on them all.
 */
static void prefer_for_vendor(const struct forward *forward)
{
    V1beta1__PreferredAllocationResponse answer = V1BETA1__PREFERRED_ALLOCATION_RESPONSE__INIT;
    answer.n_containers = forward->preference->n_containers;
    answer.containers = xcalloc(answer.n_containers + 1, sizeof(void *));
    for (size_t i = 0; i < answer.n_containers; i++)
        answer.containers[i] = choose(forward->preference->containers[i]);

    AUTO(packed_clear) struct packed packed = grpc_pack(&answer.base);
    grpc_answer(forward->served, packed.bytes);
    for (size_t i = 0; i < answer.n_containers; i++) {
        free(answer.containers[i]->ids);
        free(answer.containers[i]);
    }
    free(answer.containers);
}

static void on_answer(void *context, const struct grpc_reply *reply)
{
    struct forward *forward = context;
    if (reply->code == GRPC_OK)
        grpc_answer(forward->served, reply->message);
    else if (forward->preference)
        prefer_for_vendor(forward);
    else
        grpc_finish(forward->served, reply->code, reply->cause);
    forward_free(forward);
}

static void on_asker_gone(void *context, const struct grpc_reply *reply UNUSED)
{
    struct forward *forward = context;
    grpc_cancel(forward->asked);
    forward_free(forward);
}

void forward_call(struct forwards *forwards, struct grpc_client *vendor, struct grpc_call *call,
                  const char *method, struct span request)
{
    struct forward *forward = xcalloc(1, sizeof *forward);
    LIST_INSERT_HEAD(forwards, forward, peers);
    if (strcmp(method, METHOD_PREFER) == 0)
        forward->preference =
            grpc_unpack(&v1beta1__preferred_allocation_request__descriptor, request);
    forward->served = call;
    forward->asked = grpc_ask(vendor, method, request,
                              forward->preference ? PREFER_TIMEOUT_MS : OTHER_TIMEOUT_MS,
                              (struct grpc_handler){on_answer, forward});
    grpc_keep(call, (struct grpc_handler){on_asker_gone, forward});
}
