// Judges rival lines or regions: which is fastest, and which is silent, losing data or late.

import { RECENT_SECONDS } from "./trends.js";
import { count, duration, percent, whole } from "./wording.js";

// A line is late if it wins under this part of an even share, of at least so many messages, and
// is this far behind. One of two healthy lines is often second by some microseconds.
const LATE_PART = 0.25;
const LEAST_RACES = 20;
const LATE_NS = 1e6;
// As in the report, a line is faster only if it leads the next by this share of the wins, and by
// this many standard deviations of a fair coin.
const CLEAR_SHARE = 0.1;
const CLEAR_DEVIATIONS = 2;

export const LATELY = `in the last ${RECENT_SECONDS} seconds`;

// The mean of the last seconds if there is one, and otherwise the median since the start.
function typical(trends, path, durations) {
  const counted = trends.note([...path, "count"], durations?.count ?? 0).growth;
  const summed = trends.note([...path, "sum"], durations ? durations.count * durations.mean : 0);
  return counted > 0 ? Math.max(summed.growth, 0) / counted : durations?.p50;
}

function measure(trends, path, line) {
  const note = (name) => trends.note([...path, line.name, name], line[name]);
  const received = note("received");
  const missed = line.isPartial ? undefined : note("missed");
  return {
    ...line,
    rates: received.rates,
    recentCopies: received.growth,
    recentWins: Math.max(note("wins").growth, 0),
    recentMisses: missed?.growth ?? 0,
    lastingMisses: missed?.lastingGrowth ?? 0,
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
  if (line.isPartial) {
    return ["plain", "Partial", `${subject} carries only some sources.`, line.lacking];
  }
  return ["good", "Live"];
}

function margin(line) {
  const durations = line.lag ?? line.lead;
  if (!durations) return [line.lag === null ? "no lag measured" : "no lead measured", line.clock];
  const text = `${duration(line.marginNs)} ${line.lag ? "behind, when not first" : "ahead, when first"}`;
  return [text, `99th percentile ${duration(durations.p99)}`, line.clock];
}

// A replay may repeat what the region had brought already, so after one its misses are a floor.
function misses({ isPartial, missed, replayed, drops }) {
  const notes = [
    replayed && `${whole(replayed)} replayed`,
    drops && `${count(drops, "packet")} dropped by the socket`,
  ];
  if (isPartial) return ["misses not counted", "it carries only some sources", ...notes];
  if (missed > 0) return [`missed ${replayed ? "at least " : ""}${whole(missed)}`, ...notes];
  return [replayed ? "no miss seen" : "missed nothing", ...notes];
}

// How far `line` trails `leader`. A region measures its own lag, and a line its own lead.
const behind = (line, leader) => (line.lag === undefined ? leader : line).marginNs;

function compare([best, second, ...rest], basis, races, noun) {
  if (!second || races < LEAST_RACES) return undefined;
  const needed = CLEAR_DEVIATIONS * Math.sqrt(best[basis] + second[basis]);
  if (best[basis] - second[basis] <= Math.max(CLEAR_SHARE * races, needed)) {
    return `No ${noun} is clearly faster.`;
  }
  const marginNs = behind(second, best);
  if (!marginNs) return undefined;
  const rank = rest.length ? "fastest" : "faster";
  return `${best.name} is the ${rank} ${noun}, by about ${duration(marginNs)}.`;
}

// A line has a name, status, received, wins and missed, and either `lead` or `lag`. One that
// `isPartial` carries only some of the data, so it is judged on its own copies and not ranked.
export function judgeLines(trends, path, given, noun, describe) {
  const lines = given.map((line) => measure(trends, path, line));
  const sum = (name) => lines.reduce((total, line) => total + line[name], 0);
  const isBusy = sum("recentWins") >= LEAST_RACES;
  const [basis, copies] = isBusy ? ["recentWins", "recentCopies"] : ["wins", "received"];
  const ranking = lines.toSorted((one, other) => other[basis] - one[basis]);
  const rate = Math.max(...lines.map((line) => line.rates.at(-1) ?? 0));
  const rows = lines.map((line) => {
    const races = line.isPartial ? line[copies] : sum(basis);
    const share = line[basis] / Math.max(races, 1);
    const behindNs = behind(line, ranking[0]);
    const [tone, state, headline, detail] = diagnose(line, describe(line.name), {
      isSeldomFirst: races >= LEAST_RACES && share < LATE_PART / lines.length,
      behindNs,
      onTheWay: (rate * (behindNs ?? 0)) / 1e9,
    });
    return {
      ...line,
      tone,
      state,
      share,
      finding: headline && { tone, headline, detail },
      shareText: `first for ${percent(share)}${line.isPartial ? " of its own" : ""}`,
      cells: [margin(line), misses(line)],
    };
  });
  const isFairRace = !lines.some((line) => line.isPartial);
  return { rows, verdict: isFairRace ? compare(ranking, basis, sum(basis), noun) : undefined };
}
