// Judges rival lines or regions: which is silent, which is losing data, and which is late.

import { RECENT_SECONDS } from "./trends.js";
import { count, duration, percent, whole } from "./wording.js";

// A line is late if it wins under this part of an even share, of at least so many messages, and
// is this far behind. One of two healthy lines is often second by some microseconds.
const LATE_PART = 0.25;
const LEAST_RACES = 20;
const LATE_NS = 1e6;

export const LATELY = `in the last ${RECENT_SECONDS} seconds`;

// The mean of the last seconds if there is one, and otherwise the median since the start.
function typical(trends, path, durations) {
  const counted = trends.note([...path, "count"], durations?.count ?? 0).growth;
  const summed = trends.note([...path, "sum"], durations ? durations.count * durations.mean : 0);
  return counted > 0 ? Math.max(summed.growth, 0) / counted : durations?.p50;
}

function measure(trends, path, line) {
  const note = (name) => trends.note([...path, line.name, name], line[name]);
  const missed = note("missed");
  return {
    ...line,
    rates: note("received").rates,
    recentWins: Math.max(note("wins").growth, 0),
    recentMisses: missed.growth,
    lastingMisses: missed.lastingGrowth,
    marginNs: typical(trends, [...path, line.name], line.lag ?? line.lead),
  };
}

function diagnose(line, subject, { isSeldomFirst, behindNs, onTheWay }) {
  if (line.status === "NEVER_SEEN") {
    return ["bad", "Never seen", `${subject} has never been heard.`, ""];
  }
  if (line.status !== "ACTIVE") {
    return ["bad", "Silent", `${subject} is silent.`, line.lastHeard ?? ""];
  }
  if (line.lastingMisses > onTheWay) {
    const detail = `It missed about ${whole(line.recentMisses)} ${LATELY}, which came another way.`;
    return ["warn", "Losing data", `${subject} is losing data.`, detail];
  }
  if (isSeldomFirst && behindNs >= LATE_NS) {
    const headline = `${subject} is late, by about ${duration(behindNs)}.`;
    return ["warn", "Late", headline, "It is seldom first."];
  }
  return ["good", "Live"];
}

function margin(line) {
  const durations = line.lag ?? line.lead;
  if (!durations) return [line.lag === null ? "no lag measured" : "no lead measured", line.clock];
  const text = `${duration(line.marginNs)} ${line.lag ? "behind, when not first" : "ahead, when first"}`;
  return [text, `99th percentile ${duration(durations.p99)}`, line.clock];
}

// A line has a name, status, received, wins and missed, and either `lead` or `lag`.
export function judgeLines(trends, path, given, describe) {
  const lines = given.map((line) => measure(trends, path, line));
  const sum = (name) => lines.reduce((total, line) => total + line[name], 0);
  const basis = sum("recentWins") >= LEAST_RACES ? "recentWins" : "wins";
  const leader = lines.reduce((best, line) => (line[basis] > best[basis] ? line : best), lines[0]);
  const rate = Math.max(...lines.map((line) => line.rates.at(-1) ?? 0));
  return lines.map((line) => {
    const share = line[basis] / Math.max(sum(basis), 1);
    const behindNs = line.lag === undefined ? leader.marginNs : line.marginNs;
    const [tone, state, headline, detail] = diagnose(line, describe(line.name), {
      isSeldomFirst: sum(basis) >= LEAST_RACES && share < LATE_PART / lines.length,
      behindNs,
      onTheWay: (rate * (behindNs ?? 0)) / 1e9,
    });
    const missed = line.missed > 0 ? `missed ${whole(line.missed)}` : "missed nothing";
    const drops = line.drops ? `${count(line.drops, "packet")} dropped by the socket` : undefined;
    return {
      ...line,
      tone,
      state,
      share,
      finding: headline && { tone, headline, detail },
      shareText: `first for ${percent(share)}`,
      cells: [margin(line), [missed, drops]],
    };
  });
}
