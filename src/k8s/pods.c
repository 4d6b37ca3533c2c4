/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/pods.h"

#include <podresources.pb-c.h>

#include "k8s/kube.h"

enum {
    TIMEOUT_MS = 5000
};

static json_t *list_devices(const V1__PodResources *pod)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < pod->n_containers; i++) {
        const V1__ContainerResources *container = pod->containers[i];
        for (size_t j = 0; j < container->n_devices; j++)
            for (size_t k = 0; k < container->devices[j]->n_ids; k++)
                json_array_append_new(ids, json_string(container->devices[j]->ids[k]));
    }
    return ids;
}

static void on_answer(void *context, const struct grpc_reply *reply)
{
    struct pod_lister *lister = context;
    AUTO(grpc_release)
    V1__ListPodResourcesResponse *list =
        reply->code ? NULL
                    : grpc_unpack(&v1__list_pod_resources_response__descriptor, reply->message);
    json_auto_t *pod_devices = list ? json_object() : NULL;
    struct error err;
    error_write(&err, "the kubelet did not list its pods: %s",
                reply->code ? reply->cause : "its reply is not a list of pods");

    for (size_t i = 0; list && i < list->n_pods; i++) {
        const V1__PodResources *pod = list->pods[i];
        AUTO_FREE char *name = xasprintf("%s/%s", pod->namespace_, pod->name);
        if (kube_is_name(pod->namespace_) && kube_is_name(pod->name))
            json_object_set_new(pod_devices, name, list_devices(pod));
    }
    pod_lister_stop(lister);
    lister->done(lister->context, pod_devices, &err);
}

int pod_lister_ask(struct pod_lister *lister, const char *kubelet_dir, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/pod-resources/kubelet.sock", kubelet_dir);
    pod_lister_stop(lister);
    int rc = grpc_connect(lister->base, path, &lister->kubelet, err);
    if (rc == 0)
        grpc_ask(lister->kubelet, "/v1.PodResourcesLister/List", span_of(""), TIMEOUT_MS,
                 (struct grpc_handler){on_answer, lister});
    return rc;
}

void pod_lister_stop(struct pod_lister *lister)
{
    grpc_client_free(STEAL(lister->kubelet));
}
