/* SPDX-License-Identifier: Apache-2.0 */
/* Properties of a watched node, over seeded random scenarios. */
#include "recorded.h"

#include "engine/recorder.h"
#include "judge/checkpoint.h"

enum {
    SCENARIOS = 60,
    STEPS = 60,
};

static void random_step(struct test_node *fixture, uint64_t *seed)
{
    static const uint32_t codes[] = {13, 48, 79, 94, 109, 119};
    static const int failures[] = {0, 0, 0, 0, 4, 15, 16};
    static const int64_t pauses_ms[] = {2 * SECOND_MS, MINUTE_MS, 6 * MINUTE_MS, 25 * HOUR_MS};
    uint32_t choice = draw(seed, 20), gpu = draw(seed, 2);

    if (choice < 3)
        log_xid(fixture, gpu, codes[draw(seed, ARRAY_LEN(codes))]);
    else if (choice < 8)
        fail_gpu(fixture, gpu, failures[draw(seed, ARRAY_LEN(failures))]);
    else if (choice < 11)
        cover(fixture, gpu ? SOURCE_GPU_DRIVER : SOURCE_KERNEL_LOG,
              draw(seed, 3) ? COVERAGE_OK : COVERAGE_BLIND);
    else if (choice == 11)
        load_driver(fixture);
    else if (choice == 12)
        reboot(fixture);
    else if (choice == 13)
        command(fixture, gpu ? OPERATOR_CLEAR : OPERATOR_SILENCE, gpu ? "" : "gpu.lost",
                3 * MINUTE_MS);
    else if (choice == 14)
        fixture->snapshot.listed[gpu].ecc_uncorrected.value = !draw(seed, 3);
    else
        pass(fixture, pauses_ms[draw(seed, ARRAY_LEN(pauses_ms))]);
}

UNIT(test_the_same_observations_give_the_same_state_across_restarts)
{
    for (uint64_t scenario = 1; scenario <= SCENARIOS; scenario++) {
        TEST_NODE(steady);
        TEST_NODE(restarted);
        uint64_t seeds[2] = {scenario, scenario};

        for (int step = 0; step < STEPS; step++) {
            random_step(steady, &seeds[0]);
            random_step(restarted, &seeds[1]);
            json_auto_t *wanted = checkpoint_save(steady->node),
                        *saved = checkpoint_save(restarted->node);
            assert_true(json_equal(wanted, saved));
            struct error err;
            node_state_free(restarted->node);
            assert_int_equal(checkpoint_load(saved, &restarted->node, &err), 0);
        }
    }
}

UNIT(test_unknown_never_returns_a_node)
{
    int tried = 0;
    for (uint64_t scenario = 1; scenario <= 3 * SCENARIOS; scenario++) {
        TEST_NODE(fixture);
        uint64_t seed = scenario;
        for (uint32_t steps = draw(&seed, STEPS); steps > 0; steps--)
            random_step(fixture, &seed);
        if (node_status(fixture->node) != STATUS_UNHEALTHY)
            continue;

        if (scenario % 2) {
            cover(fixture, SOURCE_GPU_DRIVER, COVERAGE_BLIND);
        } else {
            install_gpus(fixture, 2, 0, 0);
            fail_gpu(fixture, 0, 4);
            fail_gpu(fixture, 1, 4);
        }
        reboot(fixture);
        load_driver(fixture);
        pass(fixture, 2 * DAY_MS);
        assert_int_equal(node_status(fixture->node), STATUS_UNHEALTHY);
        tried++;
    }
    assert_true(tried > SCENARIOS);
}

static void record(struct test_node *fixture, const struct observation *seen, bool had_effect)
{
    recorder_add(fixture->context, seen, had_effect);
}

static json_t *verdicts(const struct node_state *node)
{
    json_t *found = json_pack("{si}", "relapses", node->watch.relapses);
    for (size_t i = 0; i < node->fault_count; i++) {
        const struct fault *fault = node->faults[i];
        if (fault->state != FINDING_HISTORY)
            json_object_set_new(found, fault_key_id(&fault->key).text,
                                json_pack("[iib]", fault_shown_state(fault), fault->verdict.status,
                                          fault->verdict.certain));
    }
    return found;
}

UNIT(test_what_is_recorded_gives_the_same_verdicts)
{
    for (uint64_t scenario = 1; scenario <= SCENARIOS; scenario++) {
        TEST_NODE(fixture);
        TEST_NODE(copy);
        AUTO(recorder_clear) struct recorder recorder = {0};
        fixture->on_observation = record;
        fixture->context = &recorder;

        uint64_t seed = scenario;
        for (int step = 0; step < STEPS; step++) {
            random_step(fixture, &seed);
            assert_in_range(replay_record(copy, &recorder), 0, 20);
            json_auto_t *wanted = verdicts(fixture->node), *got = verdicts(copy->node);
            if (!json_equal(wanted, got))
                fail_msg("life %d, step %d: %s, not %s", (int)scenario, step, json_dumps(got, 0),
                         json_dumps(wanted, 0));
        }
    }
}

UNIT_MAIN(cmocka_unit_test(test_the_same_observations_give_the_same_state_across_restarts),
          cmocka_unit_test(test_unknown_never_returns_a_node),
          cmocka_unit_test(test_what_is_recorded_gives_the_same_verdicts))
