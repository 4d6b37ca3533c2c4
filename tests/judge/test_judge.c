/* SPDX-License-Identifier: Apache-2.0 */
/* Properties of the judge, over seeded streams of observations. */
#include "unit.h"

#include "base/clock.h"
#include "judge/checkpoint.h"
#include "judge/findings.h"
#include "judge/judge.h"

enum {
    STREAMS = 200,
    STEPS = 120,
};

static const struct policy policy = {.unclassified = STATUS_UNHEALTHY};

struct stream {
    uint64_t seed;
    uint32_t boot;
    int64_t now_ms;
    struct gpu_snapshot snapshot;
};

static struct stream stream_make(uint64_t seed)
{
    return (struct stream){seed, BOOT_FIRST, 20000 * DAY_MS};
}

static void draw_snapshot(struct stream *stream)
{
    static const int codes[] = {4, 15, 16, 999};
    struct gpu_snapshot *snapshot = &stream->snapshot;
    *snapshot = (struct gpu_snapshot){.on_bus_count = 3, .driver.result.end = PROBE_DONE};
    snapshot->driver.gpu_count = 3 - !draw(&stream->seed, 8);

    for (uint32_t i = 0; i < snapshot->on_bus_count; i++) {
        snapshot->on_bus[i] = (struct bus_gpu){pci_address_make(0, i, 0, 0), BOUND_TO_DRIVER};
        struct driver_gpu *gpu = &snapshot->listed[i];
        *gpu = (struct driver_gpu){{PROBE_DONE}, true, snapshot->on_bus[i].pci};
        gpu->ecc_uncorrected = (struct reading){true, !draw(&stream->seed, 8)};
        if (!draw(&stream->seed, 8))
            gpu->result =
                (struct probe_result){PROBE_FAILED, codes[draw(&stream->seed, 4)], "call"};
    }
}

static struct observation draw_observation(struct stream *stream)
{
    static const uint32_t codes[] = {13, 31, 45, 48, 63, 74, 79, 94, 109, 145, 154, 175};
    uint64_t *seed = &stream->seed;
    stream->now_ms += draw(seed, 20) * MINUTE_MS;
    struct observation seen = {OBSERVED_GPU_ERROR,
                               "n1",
                               stream->boot,
                               SOURCE_KERNEL_LOG,
                               stream->now_ms,
                               .count = 1 + draw(seed, 3),
                               .text = span_of("evidence \xff")};
    uint32_t choice = draw(seed, 40);

    if (choice == 0) {
        seen.kind = OBSERVED_BOOT;
        seen.boot = ++stream->boot;
    } else if (choice < 4) {
        seen.kind = choice == 1 ? OBSERVED_DRIVER_LOAD : OBSERVED_TICK;
    } else if (choice < 8) {
        draw_snapshot(stream);
        seen.kind = OBSERVED_GPU_SNAPSHOT;
        seen.snapshot = &stream->snapshot;
    } else if (choice < 20) {
        const struct rule *rule =
            &rules[RULE_NVME_LOST + draw(seed, RULE_LOG_UNREAD - RULE_NVME_LOST)];
        seen.kind = OBSERVED_MESSAGE;
        seen.message = (struct message_seen){rule->name, "thing", !draw(seed, 4)};
    } else {
        seen.error.pci = pci_address_make(0, draw(seed, 3), 0, 0);
        seen.error.code = codes[draw(seed, ARRAY_LEN(codes))];
        seen.error.pid = draw(seed, 9);
        seen.error.word_count = 2;
        seen.error.words[0] = draw(seed, 3);
        seen.error.words[1] = draw(seed, 3);
    }
    return seen;
}

static void assert_same(const struct node_state *a, const struct node_state *b)
{
    json_auto_t *left = checkpoint_save(a), *right = checkpoint_save(b);
    assert_true(json_equal(left, right));
    assert_int_equal(node_status(a), node_status(b));
}

UNIT(test_a_checkpoint_keeps_the_whole_state)
{
    for (uint64_t seed = 1; seed <= STREAMS; seed++) {
        struct stream stream = stream_make(seed);
        struct node_state *steady = node_state_new("n1"), *restarted = node_state_new("n1");

        for (int step = 0; step < STEPS; step++) {
            struct observation seen = draw_observation(&stream);
            judge_apply(steady, &policy, &seen, NULL);
            judge_apply(restarted, &policy, &seen, NULL);
            if (draw(&stream.seed, 20))
                continue;
            json_auto_t *saved = checkpoint_save(restarted);
            struct error err;
            node_state_free(restarted);
            assert_int_equal(checkpoint_load(saved, &restarted, &err), 0);
        }
        assert_same(steady, restarted);
        node_state_free(steady);
        node_state_free(restarted);
    }
}

static int count_unhealthy(const struct node_state *node)
{
    int count = 0;
    for (size_t i = 0; i < node->fault_count; i++)
        count += fault_status(node->faults[i]) == STATUS_UNHEALTHY;
    return count;
}

UNIT(test_transitions_account_for_every_change)
{
    for (uint64_t seed = 1; seed <= STREAMS; seed++) {
        struct stream stream = stream_make(seed);
        struct node_state *node = node_state_new("n1");
        int unhealthy = 0;

        for (int step = 0; step < STEPS; step++) {
            struct observation seen = draw_observation(&stream);
            AUTO(transitions_clear) struct transitions changes = {0};
            judge_apply(node, &policy, &seen, &changes);
            for (size_t i = 0; i < changes.count; i++)
                unhealthy += (changes.items[i].status_now == STATUS_UNHEALTHY) -
                             (changes.items[i].status_was == STATUS_UNHEALTHY);
            assert_int_equal(unhealthy, count_unhealthy(node));
        }
        node_state_free(node);
    }
}

UNIT(test_an_earlier_boot_changes_no_status)
{
    for (uint64_t seed = 1; seed <= STREAMS; seed++) {
        struct stream stream = stream_make(seed);
        struct node_state *node = node_state_new("n1");

        for (int step = 0; step < STEPS; step++) {
            struct observation seen = draw_observation(&stream);
            bool logged = seen.kind != OBSERVED_GPU_SNAPSHOT && seen.kind != OBSERVED_TICK;
            if (logged && step % 2)
                seen.boot = BOOT_EARLIER;
            int before = count_unhealthy(node);
            judge_apply(node, &policy, &seen, NULL);
            if (seen.boot == BOOT_EARLIER)
                assert_int_equal(count_unhealthy(node), before);
        }
        node_state_free(node);
    }
}

UNIT_MAIN(cmocka_unit_test(test_a_checkpoint_keeps_the_whole_state),
          cmocka_unit_test(test_transitions_account_for_every_change),
          cmocka_unit_test(test_an_earlier_boot_changes_no_status))
