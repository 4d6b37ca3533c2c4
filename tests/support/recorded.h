/* SPDX-License-Identifier: Apache-2.0 */
/* recorded: replays one test node's recorded observations on another test node. */
#pragma once

#include "test_node.h"

#include "engine/recorder.h"
#include "store/observation.h"

/* Returns how many observations there were. */
static inline size_t replay_record(struct test_node *copy, struct recorder *recorder)
{
    json_auto_t *kept = recorder_take(recorder);
    for (size_t i = 0; i < json_array_size(kept); i++) {
        json_auto_t *saved = json_loads(json_string_value(json_array_get(kept, i)), 0, NULL);
        AUTO(kept_observation_clear) struct kept_observation loaded;
        struct error err;
        assert_int_equal(observation_load(saved, &loaded, &err), 0);
        judge_apply(copy->node, &copy->policy, &loaded.seen, NULL);
    }
    return json_array_size(kept);
}
