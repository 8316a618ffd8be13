// Draws one book's depth over time, from the data that book_page.py puts in the page.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("chart");
const pen = canvas.getContext("2d");
const paint = (name) => getComputedStyle(canvas).getPropertyValue(name).trim();
const [BID, ASK, EVEN, DOUBT] = ["--bid", "--ask", "--even", "--doubt"].map(paint);
const [GROUND, GRID, INK] = ["#0b1018", "#ffffff14", "#aab4c2"];
const HEAT = [[16, 32, 58], [22, 66, 116], [33, 116, 168], [110, 184, 214], [246, 214, 96], [255, 140, 32]];
const SECOND = 1e9;
const TIME_STEPS = [
  ...[3, 4, 5, 6, 7, 8].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power)),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200].map((s) => s * SECOND),
  ...[1, 2, 7, 14, 28, 91, 364, 3640, 36400].map((days) => days * 86400 * SECOND),
];

// `book` is the chosen one, `view` the columns that are shown, and `frame` the last drawing's scales.
let book, view, frame, dragFrom = null;

const sum = (values) => values.reduce((a, b) => a + b, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sorted = (values) => Float64Array.from(values).sort();
const quantile = (values, share) => values[Math.round(share * (values.length - 1))];
const amount = (value) => value.toLocaleString("en-US", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });
const price = (value, more = 0) => value.toLocaleString("en-US", { minimumFractionDigits: book.decimals + more, maximumFractionDigits: book.decimals + more });
const levelsOf = (side) => Array.from({ length: side.length / 2 }, (_, at) => side.slice(2 * at, 2 * at + 2));
const bestOf = (levels) => (levels?.[0]?.[1] ? levels[0][0] : null);
const shownColumns = () => Array.from({ length: view[1] - view[0] }, (_, at) => view[0] + at);

// `ns` counts from the page's first whole second.
function timeText(ns, stepNs, isDated) {
  const text = new Date((data.firstSecond + Math.floor(ns / SECOND)) * 1000).toISOString();
  const digits = stepNs % SECOND === 0 ? 0 : stepNs % 1e6 === 0 ? 3 : 6;
  const fraction = digits ? "." + String(ns % SECOND).padStart(9, "0").slice(0, digits) : "";
  return (isDated ? text.slice(5, 10) + " " : "") + text.slice(11, stepNs % (60 * SECOND) ? 19 : 16) + fraction;
}

function openBook(picture) {
  let sides = null;
  const columns = Array.from({ length: data.columns }, (_, at) => (sides = picture.books[at]?.map(levelsOf) ?? sides));
  const prices = sorted(new Set(columns.flatMap((each) => each?.flat().map(([at]) => at) ?? [])));
  const steps = sorted(prices.slice(1).map((each, at) => each - prices[at]));
  const needs = (value) => [...Array(13).keys()].find((digits) => Number(value.toFixed(digits)) === value) ?? 12;
  return {
    ...picture,
    columns,
    tick: steps[0] ?? 0.01,
    decimals: prices.reduce((most, each) => Math.max(most, needs(each)), 0),
    stale: new Set(picture.stale),
    lacksTrades: new Set(picture.lacksTrades),
  };
}

// The range has the best prices and the trades, and some depth around them. A few far prices, as
// those of a thin book, would flatten the rest, so they are left outside.
function priceRange(columns) {
  const sides = columns.map((at) => book.columns[at]).filter(Boolean);
  const bests = sorted(sides.flat().map(bestOf).filter((each) => each !== null));
  const traded = sorted(columns.flatMap((at) => book.trades[at]?.[0] ?? []));
  const all = sorted(sides.flat(2).map(([at]) => at));
  const known = [bests, traded, all].find((each) => each.length) ?? [0];
  const [first, third] = [quantile(known, 0.25), quantile(known, 0.75)];
  const reach = 3 * (third - first) + 10 * book.tick;
  const near = [...known, ...traded].filter((each) => each >= first - reach && each <= third + reach);
  const [low, high] = [Math.min(...near), Math.max(...near)];
  const margin = Math.max(0.3 * (high - low), 10 * book.tick);
  const least = 0.04 * (high - low) + book.tick;
  return [
    Math.max(low - margin, Math.min(all[0] ?? low, low) - least),
    Math.min(high + margin, Math.max(all.at(-1) ?? high, high) + least),
  ];
}

function heatColour(share) {
  const place = clamp(share, 0, 0.9999) * (HEAT.length - 1);
  const [from, to] = HEAT.slice(Math.floor(place));
  return `rgb(${from.map((each, at) => Math.round(each + (to[at] - each) * (place % 1)))})`;
}

// Prices too close to tell apart share a row, whose size is their sum.
function drawDepth(columns, { x, y, low, high, plot }) {
  const rowStep = book.tick * Math.ceil((3 * (high - low)) / plot.height / book.tick);
  const cells = columns.map((at) => {
    const rows = new Map();
    for (const [level, size] of book.columns[at]?.flat() ?? []) {
      const row = Math.round(level / rowStep);
      if (size && level >= low && level <= high) rows.set(row, (rows.get(row) ?? 0) + size);
    }
    return rows;
  });
  const sizes = sorted(cells.flatMap((rows) => [...rows.values()]));
  // The warm colours are kept for sizes that stand out, so a book of even levels stays blue.
  const [least, usual, large] = [0.02, 0.75, 0.99].map((share) => quantile(sizes, share) ?? 0);
  const most = Math.max(large, 2 * usual);
  const shareOf = (size) => (most > least ? (size ** 0.6 - least ** 0.6) / (most ** 0.6 - least ** 0.6) : 0.5);
  cells.forEach((rows, at) => {
    const [left, right] = [Math.round(x(columns[at])), Math.round(x(columns[at] + 1))];
    for (const [row, size] of rows) {
      const [top, bottom] = [0.5, -0.5].map((half) => Math.round(y((row + half) * rowStep)));
      pen.fillStyle = heatColour(shareOf(size));
      pen.fillRect(left, top, right - left, bottom - top);
    }
  });
  [byId("least").textContent, byId("most").textContent] = [amount(least), amount(most) + "+"];
}

function drawBest(columns, side, colour, { x, y }) {
  pen.beginPath();
  let isJoined = false;
  for (const at of columns) {
    const best = bestOf(book.columns[at]?.[side]);
    if (best !== null) {
      pen[isJoined ? "lineTo" : "moveTo"](x(at), y(best));
      pen.lineTo(x(at + 1), y(best));
    }
    isJoined = best !== null;
  }
  for (const [style, width] of [["#000c", 3.8], [colour, 1.8]]) {
    Object.assign(pen, { strokeStyle: style, lineWidth: width, lineJoin: "round" });
    pen.stroke();
  }
}

// Neighbouring columns share a circle, so that the circles do not hide the prices.
function groupTrades(columns, width) {
  const groups = new Map();
  for (const at of columns.filter((each) => book.trades[each])) {
    const [vwap, volume, net] = book.trades[at];
    const key = Math.floor(at / width);
    const old = groups.get(key) ?? { first: key * width, place: 0, notional: 0, volume: 0, net: 0 };
    old.place += (at + 0.5) * volume;
    old.notional += vwap * volume;
    old.volume += volume;
    old.net += net;
    groups.set(key, old);
  }
  return [...groups.values()].sort((a, b) => b.volume - a.volume);
}

const tradeColour = ({ net }) => (net > 0 ? BID : net < 0 ? ASK : EVEN);

function drawTrades(groups, { x, y, plot }) {
  for (const group of groups) {
    const radius = Math.max(Math.min(17, plot.width / 45) * Math.sqrt(group.volume / groups[0].volume), 2);
    pen.beginPath();
    pen.arc(x(group.place / group.volume), y(group.notional / group.volume), radius, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: tradeColour(group) + "c8", strokeStyle: "#000c", lineWidth: 1 });
    pen.fill();
    pen.stroke();
  }
}

function drawVolumes(groups, width, { x, lane }) {
  for (const group of groups) {
    const height = Math.max((lane.height - 4) * (group.volume / groups[0].volume), 1);
    const [left, right] = [x(group.first), x(group.first + width)];
    pen.fillStyle = tradeColour(group);
    pen.fillRect(left, lane.top + lane.height - height, Math.max(right - left - 1, 1), height);
  }
}

function hatching() {
  const tile = Object.assign(document.createElement("canvas"), { width: 12, height: 12 });
  const own = tile.getContext("2d");
  Object.assign(own, { fillStyle: "#2a1f3550", strokeStyle: DOUBT + "70" });
  own.fillRect(0, 0, 12, 12);
  own.stroke(new Path2D("M-1 13L13 -1"));
  return pen.createPattern(tile, "repeat");
}

// A span of one column is widened, so that it can be seen.
function drawSpans(columns, doubted, style, area, { x }) {
  for (const first of columns.filter((at) => doubted.has(at) && (at === view[0] || !doubted.has(at - 1)))) {
    let end = first;
    while (doubted.has(end)) end++;
    const width = Math.max(x(end) - x(first), 3);
    pen.fillStyle = style;
    pen.fillRect(x(end) - width, area.top, width, area.height);
    pen.fillStyle = DOUBT;
    pen.fillRect(x(end) - width, area.top, width, 3);
  }
}

function drawAxes(mostVolume, { x, y, low, high, plot, lane }) {
  const label = (text, left, top, textAlign) => Object.assign(pen, { fillStyle: INK, textAlign }).fillText(text, left, top);
  const rule = (...box) => Object.assign(pen, { fillStyle: GRID }).fillRect(...box.map(Math.round));
  const least = Math.max((high - low) / (plot.height / 50), book.tick);
  const step = [1, 2, 2.5, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least)))
    .find((each) => each >= least * 0.999 && Math.abs(each / 10 ** -book.decimals - Math.round(each / 10 ** -book.decimals)) < 1e-6) ?? least;
  for (let at = Math.ceil(low / step); at * step <= high; at++) {
    rule(0, y(at * step), plot.width + 4, 1);
    if (y(at * step) > 6 && y(at * step) < plot.height - 4) label(price(at * step), plot.width + 8, y(at * step), "left");
  }
  rule(0, lane.top, canvas.clientWidth, 1);
  label(mostVolume ? amount(mostVolume) : "no", plot.width + 8, lane.top + 12, "left");
  label("volume", plot.width + 8, lane.top + 28, "left");
  const [firstNs, endNs] = view.map((at) => data.firstNs + at * data.stepNs);
  const stepNs = TIME_STEPS.find((each) => each >= ((endNs - firstNs) * 125) / plot.width) ?? endNs - firstNs;
  const offsetNs = (data.firstSecond % Math.max(stepNs / SECOND, 1)) * SECOND;
  for (let ns = Math.ceil((firstNs + offsetNs) / stepNs) * stepNs - offsetNs; ns <= endNs; ns += stepNs) {
    const left = x((ns - data.firstNs) / data.stepNs);
    rule(left, 0, 1, lane.top + lane.height + 4);
    label(timeText(ns, stepNs, endNs - firstNs > 86400 * SECOND), left + 3 * (left < 45), lane.top + lane.height + 14, left < 45 ? "left" : "center");
  }
}

function describe(columns) {
  const trades = columns.map((at) => book.trades[at]).filter(Boolean);
  const total = (value) => sum(trades.map(value));
  const volume = total((each) => each[1]);
  byId("figures").textContent = !volume ? "No trades" : [
    `Trades ${amount(total((each) => each[5]))}`,
    `Volume ${amount(volume)}`,
    `VWAP ${price(total((each) => each[0] * each[1]) / volume, 2)}`,
    `Low ${price(Math.min(...trades.map((each) => each[3])))}`,
    `High ${price(Math.max(...trades.map((each) => each[4])))}`,
  ].join(" · ");
  const share = (doubted) => {
    const count = columns.filter((at) => doubted.has(at)).length;
    return count && (count === columns.length ? "all" : `${clamp(Math.round((100 * count) / columns.length), 1, 99)}%`);
  };
  const [stale, lacking] = [share(book.stale), share(book.lacksTrades)];
  byId("trust").className = stale ? "bad" : lacking || book.isUnscaled ? "warn" : "good";
  byId("trust").textContent = [
    stale ? `The book is stale for ${stale} of this time, and may be wrong there.` : "The book is never stale in this time.",
    lacking ? `Trades may be missing from ${lacking === "1%" ? "up to 1%" : lacking} of it.` : "",
    book.isUnscaled ? "Prices are as the feed sent them, since no definition gave their display factor." : "",
  ].join(" ");
}

function within(area, work) {
  pen.save();
  pen.clip(new Path2D(`M0 ${area.top}h${area.width}v${area.height}H0z`));
  work();
  pen.restore();
}

function draw() {
  const [width, height, columns] = [canvas.clientWidth, canvas.clientHeight, shownColumns()];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", fillStyle: GROUND });
  pen.fillRect(0, 0, width, height);
  const [low, high] = priceRange(columns);
  const plot = { top: 0, width: width - Math.max(pen.measureText(price(high)).width, 44) - 18, height: height - 96 };
  const lane = { top: plot.height + 2, width: plot.width, height: 68 };
  const x = (column) => ((column - view[0]) / columns.length) * plot.width;
  const y = (value) => ((high - value) / (high - low)) * plot.height;
  frame = { x, y, low, high, plot, lane };
  const groupWidth = Math.ceil((6 * columns.length) / plot.width);
  const groups = groupTrades(columns, groupWidth);
  drawAxes(groups[0]?.volume, frame);
  within(plot, () => {
    drawDepth(columns, frame);
    drawSpans(columns, book.stale, hatching(), plot, frame);
    drawBest(columns, 0, BID, frame);
    drawBest(columns, 1, ASK, frame);
    drawTrades(groups, frame);
  });
  within(lane, () => {
    drawSpans(columns, book.lacksTrades, DOUBT + "60", lane, frame);
    drawVolumes(groups, groupWidth, frame);
  });
  frame.image = pen.getImageData(0, 0, canvas.width, canvas.height);
  byId("reset").hidden = columns.length === data.columns;
  describe(columns);
}

function element(tag, content, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...[content].flat());
  return made;
}

function showTip(at, left) {
  const [bids, asks] = (book.columns[at] ?? [[], []]).map((levels) => levels.filter(([, size]) => size));
  const cells = (level) => (level ? [price(level[0]), amount(level[1])] : ["", ""]);
  const row = (tag, texts) => element("tr", texts.map((text) => element(tag, text)));
  const rows = Array.from({ length: Math.min(Math.max(bids.length, asks.length), 10) }, (_, level) =>
    row("td", [...cells(bids[level]).reverse(), ...cells(asks[level])]));
  const trades = book.trades[at];
  const tip = byId("tip");
  tip.replaceChildren(
    element("b", `Before ${timeText(data.firstNs + (at + 1) * data.stepNs, data.stepNs, true)}`),
    element("table", [row("th", ["Size", "Bid", "Ask", "Size"]), ...rows]),
    element("p", trades ? `Traded ${amount(trades[1])} at a VWAP of ${price(trades[0], 2)}` : "No trades"),
    element("p", book.stale.has(at) ? "The book is stale" : "", "doubt"),
    element("p", book.lacksTrades.has(at) ? "Trades may be missing" : "", "doubt"),
  );
  tip.hidden = false;
  tip.style.left = `${Math.max(left > canvas.clientWidth / 2 ? left - tip.offsetWidth - 16 : left + 16, 0)}px`;
}

const columnAt = (left) => clamp(Math.floor(view[0] + (left / frame.plot.width) * (view[1] - view[0])), view[0], view[1] - 1);

function hideTip() {
  pen.putImageData(frame.image, 0, 0);
  byId("tip").hidden = true;
}

function zoomTo(first, end) {
  view = [first, end];
  draw();
}

canvas.onpointermove = ({ offsetX }) => {
  hideTip();
  pen.fillStyle = dragFrom === null ? "#fff9" : "#fff3";
  pen.fillRect(offsetX, 0, dragFrom === null ? 1 : dragFrom - offsetX, frame.lane.top + frame.lane.height);
  showTip(columnAt(offsetX), offsetX);
};
canvas.onpointerdown = ({ offsetX }) => (dragFrom = offsetX);
canvas.onpointerup = ({ offsetX }) => {
  const [first, last] = sorted([dragFrom ?? offsetX, offsetX].map(columnAt));
  dragFrom = null;
  if (last - first >= 4) zoomTo(first, last + 1);
};
canvas.onpointerleave = () => {
  dragFrom = null;
  hideTip();
};
byId("reset").onclick = () => zoomTo(0, data.columns);
byId("symbol").onchange = () => {
  book = openBook(data.pictures[byId("symbol").selectedIndex]);
  draw();
};
onresize = draw;

byId("scale").style.background = `linear-gradient(to right, ${HEAT.map((each) => `rgb(${each})`)})`;
view = [0, data.columns];
byId("symbol").onchange();
