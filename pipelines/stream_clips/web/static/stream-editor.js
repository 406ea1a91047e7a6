// The editor's state: the draft, the chosen edge and the zoom, and how they are shown.

import { Draft } from "./stream-draft.js";
import { doubts } from "./stream-edits.js";
import { Player, stills } from "./stream-player.js";
import { drawLeftOut, drawRows, fill, reveal } from "./stream-rows.js";
import { Sound } from "./stream-sound.js";
import { Strip } from "./stream-strip.js";
import { clamp, exact } from "./stream-times.js";

const ACROSS_MS = 3000;
const SPANS_MS = [10_000, 30_000, 90_000];
const NEED_A_SONG = ["step", "listen", "nudge", "mark", "rename", "split", "join", "drop"];
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export class Editor {
  #zoom = 1;
  #centre = 0;
  #frame = null;
  #chosen = null; // An edge: the `key` of its song, and its `side`.
  heard = new Set();
  hasListened = false;

  constructor(root, listed) {
    this.root = root;
    this.recording = JSON.parse(root.dataset.recording);
    this.listed = listed;
    this.draft = new Draft(this.recording.id, listed);
    this.sound = new Sound(this.recording, () => this.draw());
    this.player = new Player(this.sound, () => this.draw());
    this.whole = new Strip(this.part("whole"), this.recording);
    this.close = new Strip(this.part("close"), this.recording, this.sound);
    this.showStill = stills(this.part("still"), this.recording);
    new ResizeObserver(() => this.draw()).observe(this.part("close"));
    this.choose(this.edges[0]);
  }

  get songs() { return this.draft.songs; }
  get edges() { return this.songs.flatMap(({ key }) => ["start_ms", "end_ms"].map((side) => ({ key, side }))); }
  get song() { return this.songs.find(({ key }) => key === this.#chosen?.key) ?? this.songs[0]; }
  get chosen() { return this.song && { key: this.song.key, side: this.#chosen?.side ?? "start_ms" }; }
  get #span() { return Math.min(SPANS_MS[this.#zoom], this.recording.duration); }

  part(id) { return this.root.querySelector(`#${id}`); }
  timeOf({ key, side }) { return this.songs.find((song) => song.key === key)[side]; }
  say(text) { this.part("said").textContent = text; }

  follow(listed) {
    this.listed = listed;
    this.draft.follow(listed);
    this.draw();
  }

  choose(edge, { stay = false } = {}) {
    this.#chosen = edge;
    if (edge && !stay) this.seek(this.timeOf(edge), { centre: true });
    this.draw();
    reveal(this.part("songs"), edge?.key);
  }

  seek(ms, { centre = false } = {}) {
    const at = clamp(ms, 0, this.recording.duration);
    if (centre || at < this.close.from || at > this.close.to) this.#centre = at;
    this.player.stop(at);
  }

  zoom(by) {
    [this.#zoom, this.#centre] = [clamp(this.#zoom + by, 0, SPANS_MS.length - 1), this.player.at];
  }

  hear(at) {
    this.seek(at, { centre: true });
    this.player.play(Math.max(at - ACROSS_MS, 0), this.recording.duration, at);
  }

  async listen() {
    this.hasListened = true;
    const at = (this.#centre = this.timeOf(this.chosen));
    this.player.play(Math.max(at - ACROSS_MS, 0), Math.min(at + ACROSS_MS, this.recording.duration), at);
    if (await this.sound.piece(Math.floor(at / this.recording.pieceMs))) this.heard.add(at);
    this.draw();
  }

  draw() {
    const { songs, chosen, recording, sound } = this;
    const from = clamp(this.#centre - this.#span / 2, 0, recording.duration - this.#span);
    sound.load(from, from + this.#span);
    // The next edge is fetched ahead, so that it plays at once.
    const next = chosen && this.edges.map((edge) => this.timeOf(edge)).find((ms) => ms > this.timeOf(chosen));
    if (next && sound.hasArrived) sound.load(next - ACROSS_MS, next + ACROSS_MS);
    this.whole.draw(0, recording.duration, songs, chosen);
    this.close.draw(from, from + this.#span, songs, chosen);
    drawRows(this.part("songs"), this.part("song"), songs, chosen, this.heard);
    drawLeftOut(this.part("left-out"), recording.leftOut, songs);
    this.#drawWords();
    this.#drawButtons();
    this.#drawPlayhead();
  }

  #drawPlayhead() {
    const { at, isPlaying } = this.player;
    this.whole.showPlayhead(at);
    this.close.showPlayhead(at);
    fill(this.part("playhead"), exact(at));
    const every = isPlaying ? 2000 : 200;
    if (this.sound.hasArrived) this.showStill(at - (at % every));
    cancelAnimationFrame(this.#frame);
    if (!isPlaying) return;
    this.#frame = requestAnimationFrame(() => {
      if (this.player.at <= this.close.to) return this.#drawPlayhead();
      this.#centre = this.player.at + this.#span * 0.4;
      this.draw();
    });
  }

  #drawWords() {
    const { songs, song, chosen, sound } = this;
    const doubted = songs.filter((each) => doubts(songs, each).length).length;
    const heard = this.edges.filter((edge) => this.heard.has(this.timeOf(edge))).length;
    const tally = [songs.length && count(songs.length, "song"), doubted && `${doubted} to check`, heard && `${heard} of ${songs.length * 2} edges heard`];
    const side = chosen?.side === "end_ms" ? "End" : "Start";
    const silence = sound.problem ? `There is no sound to play. ${sound.problem}` : sound.hasArrived ? "" : "Reading the recording. A long one takes a while, and you can edit meanwhile.";
    const words = {
      tally: tally.filter(Boolean).join(" · "),
      edge: song ? `${side} of song ${songs.indexOf(song) + 1} · ${song.title ?? "Unnamed"}` : "No song",
      outlook: this.#outlook(),
      silence,
    };
    for (const [id, text] of Object.entries(words)) {
      if (this.part(id).textContent !== text) this.part(id).textContent = text;
    }
    this.part("silence").hidden = !silence;
    this.part("no-songs").hidden = songs.length > 0;
    this.part("conflict").hidden = !this.draft.isStale;
  }

  #outlook() {
    const [{ stage, publisher, isOnBilibili }, { isEdited, isKept }] = [this.listed, this.draft];
    const edits = !isEdited ? "" : isKept ? "Your edits are kept in this browser until you approve. " : "This browser cannot keep your edits, so approve before you leave. ";
    if (stage === "busy") return `${edits}It is running now, and can be approved when that ends.`;
    if (stage === "settled" && !isEdited) return "Nothing to approve. Change a song, and it is cut again.";
    if (!this.songs.length) return `${edits}With no songs, nothing is cut or published.`;
    const then = isOnBilibili ? "; Bilibili is not changed" : publisher === "bilibili" ? " and publishes on Bilibili" : " and files them in the library";
    return `${edits}Approving cuts ${count(this.songs.length, "clip")}${then}.`;
  }

  #drawButtons() {
    const { draft, listed } = this;
    const button = (name) => this.root.querySelector(`[data-do="${name}"]`);
    // Not `disabled`, which would drop the keyboard's focus.
    button("undo").ariaDisabled = !draft.canUndo;
    button("redo").ariaDisabled = !draft.canRedo;
    button("discard").ariaDisabled = !draft.isEdited;
    for (const each of this.root.querySelectorAll("[data-do]")) {
      if (NEED_A_SONG.includes(each.dataset.do)) each.ariaDisabled = !this.song;
    }
    const label = this.player.isPlaying ? "Pause" : "Play";
    if (button("play").firstChild.textContent !== label) button("play").firstChild.textContent = label;
    const form = this.part("approve");
    form.elements.songs.value = draft.cuts;
    form.elements.version.value = draft.version;
    form.querySelector("button").disabled = listed.stage === "busy" || (listed.stage === "settled" && !draft.isEdited);
  }
}
