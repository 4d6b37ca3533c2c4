/* SPDX-License-Identifier: Apache-2.0 */
/* kubernetes: reports deleted Nodes as gone, so that they are not shown as silent. */
#include <errno.h>

#include "base/json_path.h"
#include "fleet/feed/feed.h"
#include "k8s/kube.h"

static bool note_name(void *present, json_t *node)
{
    json_object_set_new(present, json_path_text(node, "metadata", "name"), json_true());
    return true;
}

static int poll_nodes(void *kube, struct fleet *fleet, struct error *err)
{
    json_auto_t *present = json_object();
    AUTO(kube_reply_clear) struct kube_reply reply = {0};
    if (!kube_list(kube, KUBE_NODES, KUBE_AS_METADATA, true,
                   (struct kube_reader){note_name, present}, &reply))
        return error_set(err, -EIO, "cannot list the Nodes: %s", reply.err.text);
    return feed_report_gone(fleet, "kubernetes", present, "its Node was deleted", err);
}

struct feed kubernetes_gone_feed(const struct run_config *config)
{
    return kube_feed_make(config, poll_nodes);
}
