/* SPDX-License-Identifier: Apache-2.0 */
/* names: the names that we write in a cluster. */
#pragma once

#define CONDITION_GPU "GPUUnhealthy"
#define CONDITION_HOST "HostUnhealthy"

/* A taint is ours by its value, whatever its key. So a changed setting leaves none behind, and an
 * administrator's taint with our key is not lifted. */
#define TAINT_VALUE "by-sickbay"
#define TAINT_EFFECT "NoSchedule"

#define KEY_PREFIX "sickbay/"
#define LABEL_POOL KEY_PREFIX "pool"
#define LABEL_MARK \
    KEY_PREFIX "mark" /* "inferred" if it holds a place in the budget, or "certain" */
#define LABEL_RULE KEY_PREFIX "rule"
#define LABEL_SUBJECT KEY_PREFIX "subject"
#define LABEL_ATTEMPTS KEY_PREFIX "attempts"
#define LABEL_DRILL KEY_PREFIX "drill"    /* the node is marked for nothing else */
#define LABEL_INFERRED_SUFFIX ".inferred" /* sickbay/RULE.inferred: a place under that rule */
#define LABEL_REPAIR KEY_PREFIX "repair"

#define ANNOTATION_MARKS KEY_PREFIX "marks" /* a line for each finding */
#define ANNOTATION_CORDONED KEY_PREFIX "cordoned"
#define ANNOTATION_PLUGIN_STOPPED KEY_PREFIX "plugin-stopped"
#define ANNOTATION_EVICT KEY_PREFIX "evict" /* EVICT_ALL, or a line for each namespace/name */

/* With this as its LABEL_REPAIR, a Node asks the server for what ANNOTATION_EVICT names. */
#define REPAIR_EVICTING "evicting"
#define EVICT_ALL "all"

#define POOL_GPU "gpu"
#define POOL_CPU "cpu"

/* Under the kubelet's device-plugins folder. */
#define PROXY_FOLDER "sickbay"
#define PROXY_REGISTRATION PROXY_FOLDER "/registration.sock"
