"""Makes a failing schedule as short and plain as it can be while it still fails."""


def simpler_schedules(schedule, shortest):
    faults = schedule.faults
    for index in range(len(faults)):
        yield schedule._replace(faults=faults[:index] + faults[index + 1 :])
    for length in (schedule.length // 2, schedule.length * 3 // 4, schedule.length - 1):
        if length >= shortest:
            yield schedule._replace(length=length)
    for index, fault in enumerate(faults):
        smaller = [fault._replace(size=size) for size in (1, fault.size // 2) if size]
        earlier = [fault._replace(at=at) for at in (fault.at // 2, fault.at - 1) if at >= 0]
        for other in smaller + earlier:
            if other != fault:
                yield schedule._replace(faults=(*faults[:index], other, *faults[index + 1 :]))


def shrink(schedule, still_fails, shortest, most_runs):
    """Take the first simpler schedule that still fails, again and again."""
    candidates = simpler_schedules(schedule, shortest)
    for _ in range(most_runs):
        candidate = next(candidates, None)
        if candidate is None:
            break
        if still_fails(candidate):
            schedule, candidates = candidate, simpler_schedules(candidate, shortest)
    return schedule
