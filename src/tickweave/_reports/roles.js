// Turns each role's /status into cards, and into findings for the top of the page.

import { LATELY, judgeLines } from "./lines.js";
import { clock, count, duration, whole } from "./wording.js";

const GAPS_LISTED = 10;

const entries = (table) => Object.entries(table ?? {});
const ago = (ns) => duration(Math.max(Date.now() * 1e6 - ns, 0));

class Card {
  chips = [];
  facts = [];
  lines = [];
  findings = [];

  constructor(trends, kind, name = "") {
    Object.assign(this, { trends, title: `${kind} ${name}`.trim() });
  }

  fact(label, value, tone = "plain") {
    this.facts.push({ label, tone, text: typeof value === "number" ? whole(value) : value });
  }

  find(tone, headline, detail = "") {
    this.findings.push({ tone, headline, detail });
  }

  flow(label, total) {
    this.rates = this.trends.note([this.title, label], total).rates;
    this.fact(label, total);
  }

  // A counter that should stay at zero. It is shown once it has not, and told while it grows.
  mishap(label, total, tone = "warn") {
    const { growth } = this.trends.note([this.title, label], total ?? 0);
    if (total) this.fact(label, total, tone);
    if (growth > 0) this.find(tone, `${this.title}: ${label}.`, `${whole(growth)} ${LATELY}.`);
  }

  loss(gaps, missing, lastGapNs) {
    const { growth, grewNs } = this.trends.note([this.title, "gaps"], gaps);
    const total = `${count(gaps, "gap")} since the start, with ${whole(missing)} known to be missing.`;
    this.fact("gaps", gaps, gaps ? "bad" : "plain");
    this.fact("missing", missing, missing ? "bad" : "plain");
    const lost = `${this.title} ${missing ? "lost" : "may have lost"} data`;
    const lastNs = lastGapNs ?? grewNs;
    const when = lastNs ? `, most recently at ${clock(lastNs)}` : " before this page began to watch";
    if (gaps) this.find(growth > 0 ? "bad" : "plain", `${lost}${when}.`, total);
  }

  addLines(lines) {
    this.lines.push(...lines);
    this.findings.push(...lines.map((line) => line.finding).filter(Boolean));
  }

  addRivals(lines, noun, describe) {
    const { rows, verdict } = judgeLines(this.trends, [this.title], lines, noun, describe);
    this.verdict = verdict;
    this.addLines(rows);
  }
}

// Two lines can share an address, as when one group is joined on two interfaces.
function lineName(addresses, index) {
  const isShared = addresses.filter((each) => each === addresses[index]).length > 1;
  return addresses[index] + (isShared ? ` #${index + 1}` : "");
}

function addFeed(card, { feed, addresses }, noun) {
  const phase = feed.phase.toLowerCase().replaceAll("_", " ");
  const isRealtime = feed.phase === "REALTIME";
  card.chips.push({ text: phase, tone: isRealtime ? "good" : "warn" });
  if (!isRealtime) card.find("warn", `${card.title} is not in real time.`, `Its phase is ${phase}.`);
  card.fact("retransmitted", feed.retransmitted);
  card.mishap("malformed packets", feed.malformed);
  card.mishap("conflicts", feed.conflicts, "bad");
  card.mishap("queue overflows", feed.queue_overflows);
  const lines = feed.lines.map((line, index) => ({
    ...line,
    name: lineName(addresses, index),
    lead: line.lead_ns,
    drops: feed.socket_drops[index],
    lastHeard: line.last_receipt_ns ? `It was last heard at ${clock(line.last_receipt_ns)}.` : "",
  }));
  const owner = card.title[0].toLowerCase() + card.title.slice(1);
  card.addRivals(lines, noun.toLowerCase(), (name) => `${noun} ${name} of ${owner}`);
}

function channelCard(trends, name, channel) {
  const card = new Card(trends, "Channel", name);
  card.flow("messages", channel.feed.delivered);
  card.fact("trades", channel.trades);
  card.loss(channel.feed.gaps, channel.feed.missing);
  card.mishap("messages not relayed", channel.not_relayed);
  addFeed(card, channel, "Line");
  if (channel.late) {
    card.chips.push({ text: "late", tone: "bad" });
    card.find("bad", `${card.title} is late.`, "Its event times are far from this host's clock.");
  }
  return card;
}

function processedCard(trends, name, partition) {
  const card = new Card(trends, "Partition", name);
  card.flow("trades", partition.trades);
  card.loss(partition.gaps + partition.upstream_gaps, partition.missing);
  card.mishap("loader restarts", partition.restarts, "bad");
  card.mishap("trades refused", partition.refused);
  if (partition.unscaled) card.fact("symbols with no display factor", partition.unscaled, "warn");
  if (partition.delay_ns) card.fact("median delay", duration(partition.delay_ns.p50));
  addFeed(card, partition, "Path");
  if (partition.stale) {
    card.chips.push({ text: "stale", tone: "bad" });
    card.find("bad", `${card.title} is stale.`, "There may be newer trades than its VWAP holds.");
  }
  const state = partition.peer?.state;
  if (state) card.fact("peer's state", state, state === "same" ? "plain" : "warn");
  if (state && state !== "same") card.find("warn", `${card.title} differs from its peer.`);
  return card;
}

function publishingCard(trends, status) {
  const card = new Card(trends, "Publishing");
  card.flow("values changed", status.publishing.changes);
  card.fact("symbols", status.publishing.symbols);
  card.mishap("failed reads", status.publishing.read_failures, "bad");
  if (status.peer_trouble) card.find("warn", "There is no standby.", status.peer_trouble);
  return card;
}

function sentCards(trends, status) {
  return entries(status.partitions).map(([name, partition]) => {
    const card = new Card(trends, "Partition", name);
    card.flow("messages sent", partition.messages);
    card.fact("packets resent", partition.resent);
    card.mishap("packets unsent", partition.unsent);
    return card;
  });
}

function connectionRow(trends, name, connection) {
  const { connected, last_frame_ns: lastNs } = connection;
  const heard = lastNs === null ? "no frame yet" : `last frame ${ago(lastNs)} ago`;
  const unreadable = trends.note(["connection", name, "unreadable"], connection.unreadable).growth;
  const [tone, state, trouble] = !connected
    ? ["bad", "Down", "is down"]
    : unreadable > 0
      ? ["warn", "Unreadable", "brings unreadable frames"]
      : ["good", "Connected"];
  const counts = [count(connection.trades, "trade"), count(connection.reconnects, "reconnect")];
  return {
    name,
    tone,
    state,
    rates: trends.note(["connection", name], connection.frames).rates,
    cells: [[`${counts.join(", ")}, ${whole(connection.unreadable)} unreadable`, heard]],
    finding: trouble && { tone, headline: `Connection ${name} ${trouble}.`, detail: "" },
  };
}

function connectionCards(trends, status) {
  const card = new Card(trends, "Connections");
  card.addLines(entries(status.connections).map((each) => connectionRow(trends, ...each)));
  return card.lines.length ? [card] : [];
}

function relayCard(trends, status) {
  const card = new Card(trends, "Region", status.region);
  card.flow("messages relayed", status.relay.messages);
  card.fact("arbiters", status.relay.arbiters, status.relay.arbiters ? "plain" : "warn");
  card.mishap("frames not archived", status.unarchived, "bad");
  if (!status.relay.arbiters) card.find("warn", "No arbiter is connected.");
  return card;
}

function describeClock({ clock_domain: domain, clock_accuracy_ns: accuracyNs, lag_ns: lag }) {
  const named = `clock ${domain ?? "not stated"}`;
  if (accuracyNs === null) return `${named}, accuracy not stated`;
  const doubt = lag && lag.p50 <= accuracyNs ? ": the lag is within it" : "";
  return `${named}, stated accuracy\u00a0±${duration(accuracyNs)}${doubt}`;
}

function regionLine(status, name, region) {
  const all = Object.values(status.regions);
  const unique = all.reduce((total, each) => total + each.first_arrivals, 0);
  const later = (region.lag_ns?.count ?? 0) + region.inverted_arrivals + region.replayed;
  const sources = new Set(all.flatMap((each) => each.sources));
  const lacking = [...sources].filter((source) => !region.sources.includes(source));
  return {
    name,
    status: region.status,
    note: region.sources.join(", ") || "no source connected",
    isPartial: region.sources.length > 0 && lacking.length > 0,
    lacking: `It is not connected to ${lacking.join(", ")}.`,
    received: region.messages,
    wins: region.first_arrivals,
    missed: unique - region.first_arrivals - later,
    replayed: region.replayed,
    lag: region.lag_ns,
    clock: status.stamped_on === "nodes" ? describeClock(region) : undefined,
    lastHeard: `It was last heard ${duration(1e9 * region.seconds_since_last_message)} ago.`,
  };
}

function addRegions(card, status) {
  const regions = entries(status.regions);
  const lines = regions.map((each) => regionLine(status, ...each));
  card.addRivals(lines, "region", (name) => `Region ${name}`);
  for (const [name, region] of regions) {
    card.mishap(`copies from ${name} stamped before the winner`, region.inverted_arrivals);
    card.mishap(`unreadable messages from ${name}`, region.unreadable);
  }
}

function streamCard(trends, status) {
  const card = new Card(trends, "The stream");
  const { stream } = status;
  card.chips.push({ text: `stamped on the ${status.stamped_on}`, tone: "plain" });
  card.flow("trades", stream.trades);
  const losses = status.recent_gaps.filter((gap) => !["late_join", "reconnect"].includes(gap.reason));
  card.loss(stream.gaps, stream.missing, losses.at(-1)?.ts_recv);
  card.fact("open gaps", stream.open_gaps, stream.open_gaps ? "warn" : "plain");
  card.fact("held", stream.held);
  card.mishap("trades that came too late", stream.late + stream.too_old);
  card.mishap("callback failures", stream.callback_failures, "bad");
  card.mishap("frames not archived", status.unarchived, "bad");
  card.mishap("failed loads", status.store?.failures, "bad");
  if (stream.open_gaps) card.find("warn", `The stream has ${count(stream.open_gaps, "open gap")}.`);
  if (stream.saturated) {
    const evicted = `${count(stream.capacity_evictions, "signature")} left it early`;
    card.find("bad", "The cache is saturated.", `${evicted}; raise max_signatures.`);
  }
  addRegions(card, status);
  return card;
}

function gapCards(trends, status) {
  const card = new Card(trends, "Recent gaps");
  const newest = status.recent_gaps.toSorted((one, other) => other.ts_recv - one.ts_recv);
  card.table = [
    ["Seen at", "Source", "Symbol", "Lost", "Cause"],
    ...newest.slice(0, GAPS_LISTED).map((gap) => [
      clock(gap.ts_recv),
      gap.source,
      gap.symbol ?? "all",
      gap.first === null || gap.last === null ? "unknown" : whole(gap.last - gap.first + 1),
      gap.reason,
    ]),
  ];
  return newest.length ? [card] : [];
}

const ROLES = {
  loader: (trends, status) => [
    ...entries(status.channels).map((each) => channelCard(trends, ...each)),
    ...sentCards(trends, status),
  ],
  processor: (trends, status) => [
    ...entries(status.partitions).map((each) => processedCard(trends, ...each)),
    publishingCard(trends, status),
  ],
  ingest: (trends, status) => [...connectionCards(trends, status), relayCard(trends, status)],
  arbiter: (trends, status) => [
    streamCard(trends, status),
    ...connectionCards(trends, status),
    ...gapCards(trends, status),
    ...sentCards(trends, status),
  ],
};

export const cardsFor = (trends, status) => ROLES[status.role](trends, status);
