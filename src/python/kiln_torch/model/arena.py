"""Gives each temporary a slot of the arena, which it holds until its last reader has run."""

from kiln_torch.model.plan import Dense, Plan


def misfit(tenants: list[Dense], tensor: Dense) -> tuple[bool, int]:
    """The smallest slot that is large enough is best, and then the largest."""
    spare = max(x.example_bytes for x in tenants) - tensor.example_bytes
    return spare < 0, abs(spare)


def share_slots(plan: Plan) -> list[list[Dense]]:
    """The temporaries that take turns in each slot. There is always one."""
    last_reads = {id(x): step for step in plan.steps for x in step.inputs.values()}
    slots: list[list[Dense]] = []
    free: list[int] = []
    for step in plan.steps:
        for tensor in (x for x in step.outputs if x not in plan.results):
            if free:
                _, best = min((misfit(slots[slot], tensor), slot) for slot in free)
                free.remove(best)
                slots[best].append(tensor)
            else:
                slots.append([tensor])
        free += [slot for slot, held in enumerate(slots) if last_reads.get(id(held[-1])) is step]
    return slots or [[]]
