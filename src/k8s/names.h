/* SPDX-License-Identifier: Apache-2.0 */
/* names: the names of what sickbay writes in a cluster. */
#pragma once

#define CONDITION_GPU "GPUUnhealthy"
#define CONDITION_HOST "HostUnhealthy"

/* sickbay recognises its taint by the value, not the key. So it removes the old taint when the
 * key's setting changes, and never removes an administrator's taint that has the same key. */
#define TAINT_VALUE "by-sickbay"
#define TAINT_EFFECT "NoSchedule"

#define KEY_PREFIX "sickbay/"
#define LABEL_POOL KEY_PREFIX "pool"
#define LABEL_MARK KEY_PREFIX "mark" /* "certain" or "inferred" */
#define LABEL_RULE KEY_PREFIX "rule"
#define LABEL_SUBJECT KEY_PREFIX "subject"
#define LABEL_ATTEMPTS KEY_PREFIX "attempts"
#define LABEL_DRILL KEY_PREFIX "drill"    /* the node is marked only for a drill */
#define LABEL_INFERRED_SUFFIX ".inferred" /* sickbay/RULE.inferred counts in that rule's budget */
#define LABEL_REPAIR KEY_PREFIX "repair"

#define ANNOTATION_MARKS KEY_PREFIX "marks" /* a line for each finding */
#define ANNOTATION_CORDONED KEY_PREFIX "cordoned"
#define ANNOTATION_PLUGIN_STOPPED KEY_PREFIX "plugin-stopped"
#define ANNOTATION_EVICT KEY_PREFIX "evict" /* EVICT_ALL, or a line for each namespace/name */
#define ANNOTATION_EVICT_ALSO KEY_PREFIX "evict-also" /* a line for each protection that is off */

/* Slinky uses this as the reason when it drains a cordoned node. A value that does not begin with
 * the prefix belongs to somebody else. */
#define ANNOTATION_SLINKY_REASON "nodeset.slinky.slurm.net/node-cordon-reason"
#define SLINKY_REASON_PREFIX "sickbay: "

/* If LABEL_REPAIR has this value, the fleet server evicts the pods in ANNOTATION_EVICT. */
#define REPAIR_EVICTING "evicting"
#define EVICT_ALL "all"

#define POOL_GPU "gpu"
#define POOL_CPU "cpu"

/* Under the kubelet's device-plugins folder. */
#define PROXY_FOLDER "sickbay"
#define PROXY_REGISTRATION PROXY_FOLDER "/registration.sock"
