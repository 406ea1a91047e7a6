// Draws a span of the recording: its kinds of sound, its songs, a ruler, the playhead and perhaps a waveform.

import { doubtsOf, marks } from "./stream-edits.js";
import { clamp, short } from "./stream-times.js";
import { _ } from "./translation.js";

const RULER = 18;
const BAND = 14;
const LABEL_ROOM = 70;
const BAR = 2;
const TICK_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];

function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

export class Strip {
  #head = shape("rect", { class: "head", width: 2, height: "100%" });
  #width = 1;
  from = 0;
  to = 1;

  // Only a strip that is given the `sound` has a waveform, and edges to drag.
  constructor(svg, recording, sound = null) {
    Object.assign(this, { svg, recording, sound });
  }

  x(ms) { return ((ms - this.from) / (this.to - this.from)) * this.#width; }
  #time(x) { return this.from + (x / this.#width) * (this.to - this.from); }

  timeAt({ clientX }) {
    return Math.round(this.#time(clamp(clientX - this.svg.getBoundingClientRect().left, 0, this.#width)));
  }

  showPlayhead(ms) { this.#head.setAttribute("x", this.x(ms) - 1); }

  draw(from, to, songs, chosen) {
    const { width, height } = this.svg.getBoundingClientRect();
    [this.from, this.to, this.#width] = [from, to, width || 1];
    const floor = height - RULER - BAND - 3;
    const shown = songs.filter((song) => song.end_ms >= from && song.start_ms <= to);
    this.svg.replaceChildren(
      ...shown.flatMap((song) => this.#song(songs, song, song.key === chosen?.key, floor)),
      ...shown.flatMap((song) => this.#doubts(song, floor)),
      ...this.#stretches(floor + 3),
      ...this.#ruler(height - RULER),
      ...(this.sound ? [this.#wave(floor), ...shown.flatMap((song) => this.#edges(song, chosen, floor))] : []),
      this.#head,
    );
  }

  #song(songs, song, isChosen, height) {
    const x = Math.max(this.x(song.start_ms), 0);
    const width = Math.max(Math.min(this.x(song.end_ms), this.#width) - x, 2);
    const look = `song${marks(songs, song).length ? " doubted" : ""}${isChosen ? " chosen" : ""}`;
    const box = shape("rect", { class: look, x, y: 1, width, height: height - 1, rx: 2 });
    box.append(shape("title", {}, song.title ?? _("Unnamed")));
    const number = String(songs.indexOf(song) + 1);
    const middle = { class: "number", x: x + width / 2, y: this.sound ? 14 : height / 2 + 5 };
    return width > 7 * number.length ? [box, shape("text", middle, number)] : [box];
  }

  #doubts(song, floor) {
    return doubtsOf(song, this.recording).map(({ at, words }) => {
      const mark = shape("path", { class: "doubt", d: `M${this.x(at)} ${floor - 11}l6 11h-12z` });
      mark.append(shape("title", {}, words));
      return mark;
    });
  }

  #stretches(y) {
    const paths = {};
    for (const [start, end, sound] of this.recording.stretches) {
      if (end < this.from || start > this.to) continue;
      paths[sound] = `${paths[sound] ?? ""}M${this.x(start)} ${y}H${this.x(end)}v${BAND}H${this.x(start)}z`;
    }
    return Object.entries(paths).map(([sound, d]) => shape("path", { class: `stretch is-${sound}`, d }));
  }

  #ruler(y) {
    const least = (this.#time(LABEL_ROOM) - this.from) / 1000;
    const step = (TICK_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least)) * 1000;
    const ticks = [];
    for (let ms = Math.ceil(this.from / step) * step; this.x(ms) < this.#width - 44; ms += step) {
      ticks.push(shape("rect", { class: "tick", x: this.x(ms), y, width: 1, height: 12 }));
      ticks.push(shape("text", { class: "tick", x: this.x(ms) + 4, y: y + 13 }, short(ms)));
    }
    return ticks;
  }

  #wave(height) {
    const count = Math.ceil(this.#width / BAR);
    const peaks = Array.from({ length: count }, (_, n) => this.sound.peak(this.#time(n * BAR), this.#time((n + 1) * BAR)));
    // A quiet recording is drawn larger, but silence is not blown up into noise.
    const scale = (height / 2 - 16) / Math.max(...peaks, 0.2);
    const bars = peaks.map((peak, n) => `M${n * BAR + 1} ${height / 2 + 6 - peak * scale}v${2 * peak * scale + 0.5}`);
    return shape("path", { class: "wave", d: bars.join("") });
  }

  #edges(song, chosen, height) {
    return ["start_ms", "end_ms"].flatMap((side) => {
      const [x, inwards] = [this.x(song[side]), side === "start_ms" ? 12 : -12];
      const look = song.key === chosen?.key && side === chosen.side ? "edge chosen" : "edge";
      return [
        shape("path", { class: look, d: `M${x} ${height}V1h${inwards}v18h${-inwards}` }),
        shape("rect", { class: "grip", x: x - 10, width: 20, height }),
      ];
    });
  }
}
