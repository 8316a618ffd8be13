// Draws findings, cards and VWAP. Everything goes in as text, and nothing as markup.

import { KEPT } from "./trends.js";
import { count, duration, figure, printable, whole } from "./wording.js";

const FINDINGS_SHOWN = 6;
const COLOURS = 8;
const URGENCY = ["bad", "warn", "good", "plain"];

function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children.filter(Boolean).map((each) => (each.nodeType ? each : printable(each))));
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const picture = (kind, viewBox, child) =>
  shape("svg", { class: kind, viewBox, preserveAspectRatio: "none" }, child);

const note = (text) => text && element("span", "note", text);
const chip = (text, tone) => element("span", `chip ${tone}`, text);

function rate(rates, highest = Math.max(...rates)) {
  const start = KEPT - 1 - rates.length;
  const steps = rates.map((each) => `V${(100 - (90 * each) / (highest || 1)).toFixed(1)}h1`);
  const path = shape("path", { d: `M${start} 110${steps.join("")}h1V110` });
  const text = rates.length ? `${figure(rates.at(-1))} a second` : "measuring";
  return element("div", "rate", picture("trend", `0 0 ${KEPT - 1} 100`, path), note(text));
}

function lineRow(line, index, lines) {
  const isRival = line.share !== undefined;
  const bar = isRival && picture("bar", "0 0 1 1", shape("rect", { width: line.share, height: 1 }));
  return element(
    "div",
    isRival ? `line c${index % COLOURS}` : "line short",
    element("div", "", element("b", isRival ? "key" : "", line.name), note(line.note)),
    chip(line.state, line.tone),
    isRival && element("div", "", line.shareText, bar),
    ...line.cells.map(([text, ...notes]) => element("div", "", text, ...notes.map(note))),
    rate(line.rates, Math.max(...lines.flatMap((each) => each.rates))),
  );
}

function table([headings, ...rows]) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function drawCard(card) {
  const facts = card.facts.map(({ label, text, tone }) =>
    element("div", "", element("b", tone, text), note(label)),
  );
  const chips = card.chips.map(({ text, tone }) => chip(text, tone));
  return element(
    "div",
    "card",
    element("div", "title", element("h3", "", card.title), ...chips),
    facts.length && element("div", "facts", ...facts, card.rates && rate(card.rates)),
    card.verdict && element("p", "verdict", card.verdict),
    ...card.lines.map(lineRow),
    card.table && element("div", "scroll", table(card.table)),
  );
}

// Only what has changed is replaced, so that a selection or a scrolled table stays as it is.
function show(id, children) {
  const parent = document.getElementById(id);
  children.forEach((child, at) => {
    const old = parent.children[at];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

export const showCards = (cards) => show("cards", cards.map(drawCard));

export function showFindings(findings) {
  const worstFirst = URGENCY.flatMap((tone) => findings.filter((each) => each.tone === tone));
  const shown = worstFirst.slice(0, FINDINGS_SHOWN).map(({ tone, headline, detail }) =>
    element("div", `finding ${tone}`, element("b", "", headline), element("p", "", detail)),
  );
  const more = findings.length - shown.length;
  show("summary", more ? [...shown, element("p", "note", `And ${whole(more)} more.`)] : shown);
  document.title = `${printable(worstFirst[0].headline)} · tickweave`;
}

function price({ notional, volume }, { display_factor: displayFactor, unscaled }) {
  if (!volume || unscaled) return "-";
  const value = (Number(notional) / volume / 1e9) * (displayFactor ?? 1);
  const digits = Math.abs(value) < 0.1 ? 9 : 4;
  return value.toLocaleString("en-US", { minimumFractionDigits: 4, maximumFractionDigits: digits });
}

function valueRow(value, windows) {
  const figures = [value.since_open, ...windows.map((window) => value.rolling[window])];
  const isComplete = figures.every((each) => each?.complete ?? true);
  const doubts = [value.stale && "stale", !isComplete && "incomplete", value.unscaled && "unscaled"];
  return [
    element("div", "", value.symbol, ...doubts.filter(Boolean).map((doubt) => chip(doubt, "warn"))),
    ...figures.map((each) => (each ? price(each, value) : "")),
    whole(value.since_open.volume),
  ];
}

export function showValues({ symbols, more, values }) {
  const windows = [...new Set(values.flatMap((value) => Object.keys(value.rolling)))];
  const spans = windows.map((seconds) => `Last ${duration(seconds * 1e9)}`);
  const headings = ["Symbol", "Since the open", ...spans, "Volume"];
  show("values", [table([headings, ...values.map((value) => valueRow(value, windows))])]);
  const isUnscaled = values.some((value) => value.unscaled);
  document.getElementById("values-note").textContent =
    `${whole(values.length)} of ${count(symbols, "symbol")}${more ? "; filter to see others" : ""}.` +
    (isUnscaled ? " An unscaled symbol has no price until its display factor is known." : "");
}
