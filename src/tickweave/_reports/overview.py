"""Many channels in a few sentences."""

from statistics import median

from .findings import Finding, Findings
from .wording import count, duration, period

MOST_NAMED = 3


def _named(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def _speed(channels: list[Findings]) -> Finding:
    compared = [each for each in channels if each.race.count]
    if not compared:
        detail = "No channel had two lines that brought the same data."
        return Finding("plain", "There are no lines to compare.", detail)
    leads: dict[int, list[int]] = {}
    for each in compared:
        if (winner := each.race.winner) is not None:
            leads.setdefault(winner, []).append(each.race.median_lead_ns[winner])
    told = [
        f"Line {line + 1} is faster on {len(own):,} of {count(len(compared), 'channel')}, "
        f"typically by {duration(median(own))}."
        for line, own in sorted(leads.items(), key=lambda item: -len(item[1]))
    ]
    if not told:
        told.append("No line is clearly faster on any channel.")
    elif level := len(compared) - sum(map(len, leads.values())):
        told.append(f"On {count(level, 'channel')}, no line is clearly faster.")
    if alone := len(channels) - len(compared):
        told.append(f"{count(alone, 'other channel')} had nothing to compare.")
    first = compared[0].channel
    names = (f"line {number} is {line.name}" for number, line in enumerate(first.lines, start=1))
    told.append(f"In channel {first.name}, for example, {_named(list(names))}.")
    return Finding("plain", told[0], " ".join(told[1:]))


def _loss(channels: list[Findings]) -> Finding:
    lossy = [each.channel for each in channels if each.channel.missing or each.channel.late]
    doubtful = [each.channel.name for each in channels if each.channel.is_in_doubt()]
    if doubtful and not lossy:
        headline = f"{len(doubtful):,} of {len(channels):,} channels are in doubt."
        return Finding(
            "bad", headline, f"The input breaks off, or copies differ, on {_named(doubtful)}."
        )
    if not lossy:
        detail = f"No gap shows in the numbering of any of the {len(channels):,} channels."
        return Finding("good", "No data was lost.", detail)
    times = [gap.ts_recv for channel in lossy for gap in channel.gaps]
    when = ""
    if times and len(times) == sum(channel.gap_count for channel in lossy):
        when = ", " + period(min(times), max(times), dated=channels[0].dated)
    names = [
        f"{channel.name} ({count(max(channel.missing, channel.late), channel.unit)})"
        for channel in sorted(lossy, key=lambda channel: -channel.missing)
    ]
    headline = f"Data was lost on {len(lossy):,} of {len(channels):,} channels{when}."
    return Finding("bad", headline, f"No line brought it in time on {_named(names)}.")


def _completeness(channels: list[Findings]) -> list[Finding]:
    misses = [
        (line.missed, f"{line.name} ({count(line.missed, each.channel.unit)})")
        for each in channels
        for line in each.channel.lines
        if line.missed
    ]
    if not misses:
        return []
    names = [name for _, name in sorted(misses, key=lambda miss: -miss[0])]
    headline = f"{count(len(names), 'line')} missed data that another supplied."
    return [Finding("warn", headline, f"The worst: {_named(names)}.")]


def summarise(channels: list[Findings], unreadable: list[str]) -> list[Finding]:
    if unreadable:
        detail = f"The capture's snap length has cut the packets to {_named(unreadable)}."
        hidden = Finding("bad", "A whole channel may be missing.", detail)
        return [hidden, *(each for each in summarise(channels, []) if each.tone != "good")]
    if len(channels) == 1:
        return channels[0].all()
    return [_speed(channels), _loss(channels), *_completeness(channels)]
