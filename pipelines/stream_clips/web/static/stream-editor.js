// The editor's state: the draft, the chosen edge and the zoom, and how they are shown.

import { Draft } from "./stream-draft.js";
import { marks, placesToCheck } from "./stream-edits.js";
import { Picture } from "./stream-picture.js";
import { Player } from "./stream-player.js";
import { drawConflicts, drawLeftOut, drawRows, fill, labelOf, reveal } from "./stream-rows.js";
import { Sound } from "./stream-sound.js";
import { Strip } from "./stream-strip.js";
import { clamp, exact } from "./stream-times.js";
import { _, ngettext } from "./translation.js";

const ACROSS_MS = 3000;
const AHEAD_MS = 12_000;
const SPANS_MS = [10_000, 30_000, 90_000];
const NEED_A_SONG = ["step", "listen", "nudge", "mark", "rename", "split", "join", "drop"];
const around = (ms) => [ms - ACROSS_MS, ms + ACROSS_MS];

export class Editor {
  #zoom = 1;
  #centre = 0;
  #frame = null;
  #upcoming = [];
  #chosen = null; // An edge: the `key` of its song, and its `side`.
  #visited = null; // The doubt that was jumped to: its time `at`, and whether that `isStart` of the chosen song.
  #isSeen = false; // The recording is not read for a person who only looks at the clips.
  heard = new Set();
  hasListened = false;

  constructor(root, listed) {
    this.root = root;
    this.recording = JSON.parse(root.dataset.recording);
    this.listed = listed;
    this.draft = new Draft(this.recording.id, listed);
    this.sound = new Sound(this.recording, () => this.draw());
    this.picture = new Picture(this.part("picture"), this.recording);
    this.picture.addEventListener("change", () => this.draw());
    this.player = new Player(this.sound, this.picture, () => this.draw());
    this.whole = new Strip(this.part("whole"), this.recording);
    this.close = new Strip(this.part("close"), this.recording, this.sound);
    new IntersectionObserver((entries) => {
      this.#isSeen ||= entries.some(({ isIntersecting }) => isIntersecting);
      this.draw();
    }).observe(root);
    new ResizeObserver(() => this.draw()).observe(this.part("close"));
    this.choose(this.edges[0]);
  }

  get songs() { return this.draft.songs; }
  get edges() { return this.songs.flatMap(({ key }) => ["start_ms", "end_ms"].map((side) => ({ key, side }))); }
  get song() { return this.songs.find(({ key }) => key === this.#chosen?.key) ?? this.songs[0]; }
  get chosen() { return this.song && { key: this.song.key, side: this.#chosen?.side ?? "start_ms" }; }
  get places() { return placesToCheck(this.songs, this.recording); }
  get #span() { return Math.min(SPANS_MS[this.#zoom], this.recording.duration); }

  part(id) { return this.root.querySelector(`#${id}`); }
  timeOf({ key, side }) { return this.songs.find((song) => song.key === key)[side]; }
  say(text) { this.part("said").textContent = text; }

  follow(listed, approved) {
    this.listed = listed;
    this.draft.follow(listed, approved);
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
    if (centre) this.#visited = null;
    this.player.stop(at);
  }

  zoom(by) {
    [this.#zoom, this.#centre] = [clamp(this.#zoom + by, 0, SPANS_MS.length - 1), this.player.at];
  }

  hear(at) {
    this.seek(at, { centre: true });
    this.player.play(Math.max(at - ACROSS_MS, 0), this.recording.duration, at);
  }

  // The doubt after the playhead, or before it. After the last comes the first.
  nextPlace(by) {
    const [visited, places] = [this.#visited, by > 0 ? this.places : this.places.toReversed()];
    const from = visited?.isStart ? this.song?.start_ms : (visited?.at ?? this.player.at);
    return places.find(({ at }) => (at - from) * by > 0 || (at === from && by > 0 && !visited)) ?? places[0];
  }

  visit({ at, song }) {
    this.choose({ key: song.key, side: at - song.start_ms <= song.end_ms - at ? "start_ms" : "end_ms" }, { stay: true });
    this.seek(at, { centre: true });
    this.#visited = { at, isStart: at === song.start_ms };
    this.listen(at);
  }

  async listen(at = this.timeOf(this.chosen)) {
    [this.hasListened, this.#centre] = [true, at];
    this.player.play(Math.max(at - ACROSS_MS, 0), Math.min(at + ACROSS_MS, this.recording.duration), at);
    if (await this.sound.piece(Math.floor(at / this.recording.pieceMs))) this.heard.add(at);
    this.draw();
  }

  draw() {
    const { songs, chosen, recording, sound } = this;
    const from = clamp(this.#centre - this.#span / 2, 0, recording.duration - this.#span);
    if (this.#isSeen) sound.load(from, from + this.#span);
    // The next edge and the next doubt are fetched ahead, so that they play at once.
    const nextEdge = chosen && this.edges.map((edge) => this.timeOf(edge)).find((ms) => ms > this.timeOf(chosen));
    this.#upcoming = [this.nextPlace(1)?.at, nextEdge].filter(Number.isFinite).map(around);
    if (sound.hasArrived) for (const span of this.#upcoming) sound.load(...span);
    this.whole.draw(0, recording.duration, songs, chosen);
    this.close.draw(from, from + this.#span, songs, chosen);
    drawRows(this.part("songs"), this.part("song"), this);
    drawConflicts(this.part("conflicts"), this.draft.conflicts);
    drawLeftOut(this.part("left-out"), recording.leftOut, songs);
    this.#drawWords();
    this.#drawButtons();
    this.#drawPlayhead();
  }

  #drawPlayhead() {
    const { at, isPlaying, isSounding } = this.player;
    this.whole.showPlayhead(at);
    this.close.showPlayhead(at);
    fill(this.part("playhead"), exact(at));
    const near = isPlaying ? [[at, at + AHEAD_MS]] : [[at, at], around(at)];
    if (isPlaying || this.sound.hasArrived) this.picture.want([...near, ...this.#upcoming]);
    this.picture.show(at, isSounding);
    cancelAnimationFrame(this.#frame);
    if (!isPlaying) return;
    this.#frame = requestAnimationFrame(() => {
      if (this.player.at <= this.close.to) return this.#drawPlayhead();
      this.#centre = this.player.at + this.#span * 0.4;
      this.draw();
    });
  }

  #drawWords() {
    const { songs, song, chosen, picture } = this;
    const doubted = songs.filter((each) => marks(songs, each).length).length;
    const heard = this.edges.filter((edge) => this.heard.has(this.timeOf(edge))).length;
    const tally = [
      songs.length && ngettext("{n} song", "{n} songs", songs.length),
      doubted && _("{n} to check", { n: doubted }),
      heard && _("{n} of {count} edges heard", { n: heard, count: songs.length * 2 }),
    ];
    const words = {
      tally: tally.filter(Boolean).join(" · "),
      edge: song ? `${labelOf(chosen.side, songs.indexOf(song) + 1)} · ${song.title ?? _("Unnamed")}` : _("No song"),
      outlook: this.#outlook(),
      unsaved: this.#unsaved(),
      silence: this.#silence(),
    };
    for (const [id, text] of Object.entries(words)) {
      if (this.part(id).textContent !== text) this.part(id).textContent = text;
    }
    this.part("silence").hidden = !words.silence;
    this.part("picture").hidden = picture.isMissing || Boolean(this.sound.problem);
    this.part("no-songs").hidden = songs.length > 0;
    this.part("conflict").hidden = !this.draft.conflicts.length;
  }

  #silence() {
    const { sound, picture } = this;
    if (sound.problem) return _("Nothing can be played. {problem}", { problem: sound.problem });
    if (picture.problem) return _("There is no picture. {problem}", { problem: picture.problem });
    return sound.hasArrived ? "" : _("Reading the recording. A long one takes a while, and you can edit meanwhile.");
  }

  #unsaved() {
    if (!this.draft.isEdited) return "";
    return this.draft.isKept ? _("Your edits are kept in this browser until you approve.") : _("This browser cannot keep your edits, so approve before you leave.");
  }

  #outlook() {
    const [{ stage }, { isEdited, conflicts }] = [this.listed, this.draft];
    if (conflicts.length) return _("Choose between the versions above, and then approve.");
    if (stage === "busy") return _("It is running now, and can be approved when that ends.");
    if (stage === "settled" && !isEdited) return _("Nothing to approve. Change a song, and it is cut again.");
    return this.#effect();
  }

  #effect() {
    const n = this.songs.length;
    if (!n) return _("With no songs, nothing is cut or published.");
    switch (this.listed.posting) {
      case "public":
        return ngettext("Approving cuts {n} clip and posts on Bilibili, where everyone can see it.", "Approving cuts {n} clips and posts on Bilibili, where everyone can see them.", n);
      case "private":
        return ngettext("Approving cuts {n} clip and posts on Bilibili, where only you can see it.", "Approving cuts {n} clips and posts on Bilibili, where only you can see them.", n);
      case "done":
        return ngettext("Approving cuts {n} clip. The video on Bilibili is not changed.", "Approving cuts {n} clips. The video on Bilibili is not changed.", n);
      default:
        return ngettext("Approving cuts {n} clip and saves it on this computer. Nothing is posted.", "Approving cuts {n} clips and saves them on this computer. Nothing is posted.", n);
    }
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
    const label = this.player.isPlaying ? _("Pause") : _("Play");
    if (button("play").firstChild.textContent !== label) button("play").firstChild.textContent = label;
    const form = this.part("approve");
    form.elements.songs.value = draft.cuts;
    form.elements.version.value = draft.version;
    const willPost = this.songs.length && ["public", "private"].includes(listed.posting);
    form.dataset.confirm = willPost ? _("{effect} Backline cannot change or take back a posted video. Post it?", { effect: this.#effect() }) : "";
    form.querySelector("button").disabled = draft.conflicts.length || listed.stage === "busy" || (listed.stage === "settled" && !draft.isEdited);
  }
}
