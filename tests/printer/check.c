/* Compares what a dialect computes with what it should. */
#include "support/sections.h"

#include "printer/cases.h"

#include <inttypes.h>
#include <math.h>

static bool same_element(Type stored, uint64_t a, uint64_t b, bool has_free_zero_sign)
{
    if (a == b || !type_is_float(stored))
        return a == b;
    double x = value_decode(a, stored).real;
    double y = value_decode(b, stored).real;
    return (isnan(x) && isnan(y)) || (has_free_zero_sign && x == y);
}

static bool is_on_bochs(const Rig *rig)
{
    bool is_x86 = rig->target == TARGET_C && (rig->isa == ISA_AVX512 || rig->isa == ISA_AVX2);
    return is_x86 && !(device_pick(rig->ctx, TARGET_C, NULL)->isas >> rig->isa & 1);
}

/* An OpenCL device chooses whether `mad` is fused. */
static int count_wrong_cases(const Rig *rig, const uint8_t *actual)
{
    bool is_unfused = rig->target == TARGET_C && rig->isa >= ISA_WASM128;
    const uint8_t *expected = rig_evaluate(rig, is_unfused ? ARITHMETIC_UNFUSED : ARITHMETIC_FUSED);
    const uint8_t *allowed = expected;
    if (rig->target == TARGET_OPENCL || is_on_bochs(rig))
        allowed = rig_evaluate(rig, is_on_bochs(rig) ? ARITHMETIC_BOCHS : ARITHMETIC_UNFUSED);
    int wrong = 0;
    EACH (item, rig->cases) {
        const Tensor *y = item->output;
        for (int64_t at = 0; at < y->dims[0]->value.integer; at++) {
            uint64_t bits = rig_bits(rig, actual, y, at);
            uint64_t wanted = rig_bits(rig, expected, y, at);
            if (same_element(y->type, bits, wanted, item->has_free_zero_sign) ||
                bits == rig_bits(rig, allowed, y, at))
                continue;
            print_error("%s, %d lanes: element %" PRId64 " is 0x%" PRIx64 ", not 0x%" PRIx64 "\n",
                        item->name, rig->lanes, at, bits, wanted);
            wrong++;
            break;
        }
    }
    return wrong;
}

static int count_changed_cases(const Rig *rig, const uint8_t *memory, const uint8_t *scalar)
{
    int changed = 0;
    EACH (item, rig->cases) {
        bool is_same = true;
        for (int at = 0; at < ROWS && item->is_pointwise; at++)
            is_same &= same_element(item->output->type, rig_bits(rig, memory, item->output, at),
                                    rig_bits(rig, scalar, item->output, at), false);
        if (!is_same)
            print_error("%s: %d lanes and one give different bits\n", item->name, rig->lanes);
        changed += !is_same;
    }
    return changed;
}

Rig rig_with_cases(Target target, Isa isa, int lanes)
{
    Rig rig = rig_new(test_context(), target, isa, lanes);
    add_cases(&rig);
    return rig;
}

void check_dialect(Target target, Isa isa, const int *widths)
{
    const uint8_t *scalar = NULL;
    int faults = 0;
    for (; *widths; widths++) {
        Rig rig = rig_with_cases(target, isa, *widths);
        const uint8_t *memory = rig_run(&rig);
        scalar = scalar ? scalar : memory;
        faults += count_wrong_cases(&rig, memory);
        faults += is_on_bochs(&rig) ? 0 : count_changed_cases(&rig, memory, scalar);
    }
    assert_int_equal(faults, 0);
}
