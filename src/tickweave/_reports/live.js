// Asks the process once a second, and says so when it cannot.

import { cardsFor } from "./roles.js";
import { Trends } from "./trends.js";
import { showCards, showFindings, showValues } from "./view.js";
import { clock } from "./wording.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 3000;
const ALL_WELL = {
  tone: "good",
  headline: "All is well now.",
  detail: "Nothing is silent, late or losing data.",
};

const byId = (id) => document.getElementById(id);
const trends = new Trends();
let token = sessionStorage.getItem("token");
let answeredNs = null;

class Refusal extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

async function ask(path) {
  const reply = await fetch(path, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (!reply.ok) throw new Refusal(reply.status, (await reply.text()).slice(0, 200));
  return reply.json();
}

async function refreshValues() {
  const symbol = byId("filter").value.trim();
  try {
    const answer = await ask(`values?${new URLSearchParams({ symbol })}`);
    if (symbol === byId("filter").value.trim()) showValues(answer);
    byId("values").classList.remove("outdated");
  } catch {
    byId("values").classList.add("outdated");
    byId("values-note").textContent = "The values cannot be read just now.";
  }
}

function showTrouble(tone, headline, detail) {
  const age = answeredNs ? ` The figures below are from ${clock(answeredNs)}.` : "";
  trends.forget();
  showFindings([{ tone, headline, detail: detail + age }]);
  byId("figures").classList.add("outdated");
}

function explain(error) {
  if (error.status === 401) {
    const headline = token ? "That token was refused." : "This process needs its token.";
    showTrouble("warn", headline, "It is the token or token_file of its [server] table.");
    byId("sign-in").hidden = false;
    byId("token").focus();
  } else if (error instanceof Refusal) {
    showTrouble("bad", "The process gives no status.", `HTTP ${error.status}: ${error.message}.`);
  } else {
    showTrouble("bad", "The process cannot be reached.", "This page keeps trying.");
  }
}

function showStatus(status) {
  trends.beginRound(performance.now() / 1000);
  const cards = cardsFor(trends, status);
  const findings = cards.flatMap((card) => card.findings);
  const isTroubled = findings.some((finding) => finding.tone !== "plain");
  showCards(cards);
  showFindings(isTroubled ? findings : [ALL_WELL, ...findings]);
  answeredNs = Date.now() * 1e6;
  byId("role").textContent = `${status.role} on ${location.host}`;
  byId("updated").textContent = `As of ${clock(answeredNs)}. Graphs show the last minute.`;
  byId("vwap").hidden = status.role !== "processor";
  byId("figures").classList.remove("outdated");
}

// It rests while it waits for a token, so that it does not run up the count of those refused.
async function refresh() {
  const began = performance.now();
  const status = await ask("status").catch(explain);
  try {
    if (status) showStatus(status);
  } catch (error) {
    showTrouble("bad", "This page cannot read the status.", `${error.message}.`);
  }
  if (status?.role === "processor") await refreshValues();
  if (byId("sign-in").hidden) setTimeout(refresh, began + INTERVAL_MS - performance.now());
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  sessionStorage.setItem("token", token);
  byId("sign-in").reset();
  byId("sign-in").hidden = true;
  refresh();
});
byId("filter").addEventListener("input", refreshValues);
refresh();
