// Numbers and times as a person would say them.

const UNITS = [["h", 3600e9], ["min", 60e9], ["s", 1e9], ["ms", 1e6], ["µs", 1e3]];

export const whole = (number) => Math.round(number).toLocaleString("en-US");

export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

export const figure = (value) => (value >= 99.95 ? whole(value) : String(+value.toPrecision(3)));

export function duration(ns) {
  const [unit, size] = UNITS.find(([, least]) => ns >= least) ?? ["ns", 1];
  return `${figure(ns / size)}\u00a0${unit}`;
}

export const percent = (fraction) => `${+(100 * fraction).toFixed(1)}%`;

export const clock = (ns) => `${new Date(ns / 1e6).toISOString().slice(11, 19)} UTC`;

// Names come from feeds, so control characters in them are shown and not obeyed.
export const printable = (text) =>
  String(text).replace(/[\p{Cc}\p{Cf}]/gu, (each) => `\\u{${each.codePointAt(0).toString(16)}}`);
