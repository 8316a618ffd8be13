// The last minute of each counter, from which come rates and what is happening now.

export const KEPT = 61;
export const RECENT_SECONDS = 10;

class Trend {
  constructor(samples) {
    this.samples = samples;
    // The one before always counts, since a browser slows the timers of a hidden tab.
    const since = samples.at(-1).seconds - RECENT_SECONDS - 0.5;
    this.recent = samples.filter((each, at) => each.seconds >= since || at >= samples.length - 2);
  }

  get growth() {
    return this.recent.at(-1).value - this.recent[0].value;
  }

  // For a count that also holds what is merely on its way: the growth that has lasted.
  get lastingGrowth() {
    const values = this.recent.map((each) => each.value);
    const ends = Math.min(3, Math.floor(values.length / 2));
    return ends < 2 ? 0 : Math.min(...values.slice(-ends)) - Math.max(...values.slice(0, ends));
  }

  // When the page last saw it grow, however long ago; undefined if it never has.
  get grewNs() {
    return this.samples.at(-1).grewNs;
  }

  get rates() {
    return this.samples.slice(1).map(({ value, seconds }, at) => {
      const before = this.samples[at];
      return Math.max(value - before.value, 0) / (seconds - before.seconds);
    });
  }
}

export class Trends {
  #before = new Map();
  #now = new Map();
  #seconds = 0;

  // What is not noted again in a round is forgotten.
  beginRound(seconds) {
    [this.#before, this.#now, this.#seconds] = [this.#now, new Map(), seconds];
  }

  forget() {
    this.#now = new Map();
  }

  note(path, value) {
    const key = JSON.stringify(path);
    const earlier = this.#before.get(key) ?? [];
    const grewNs = value > earlier.at(-1)?.value ? Date.now() * 1e6 : earlier.at(-1)?.grewNs;
    this.#now.set(key, [...earlier, { value, seconds: this.#seconds, grewNs }].slice(-KEPT));
    return new Trend(this.#now.get(key));
  }
}
