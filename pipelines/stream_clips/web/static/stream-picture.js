// The recording's picture: short pieces of silent video, joined in one <video> that follows the playhead.

import { fetchPiece } from "./stream-sound.js";
import { clamp } from "./stream-times.js";
import { _ } from "./translation.js";

const TYPE = 'video/mp4; codecs="avc1.42c01e"';
const PIECES_KEPT = 60;
const RETRY_MS = 5000;
// A picture that is further than this from the sound jumps. A nearer one changes its speed.
const JUMP_SECONDS = 0.3;

const once = (target, name) => new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));

export class Picture extends EventTarget {
  #buffer = null;
  #wanted = [];
  #loading = null; // The `number` of the piece on its way, and the `request` that can abort it.
  #kept = new Set();
  #failed = new Set();
  isMissing = false; // The recording is sound alone.
  problem = null;

  constructor(video, recording) {
    super();
    Object.assign(this, { video, recording });
    const Source = window.MediaSource ?? window.ManagedMediaSource;
    if (!Source?.isTypeSupported(TYPE)) {
      this.problem = _("This browser cannot play H.264 video.");
      return;
    }
    const source = new Source();
    video.src = URL.createObjectURL(source);
    once(source, "sourceopen").then(() => {
      source.duration = (recording.duration + recording.videoMs) / 1000;
      this.#buffer = source.addSourceBuffer(TYPE);
      this.#load();
    });
  }

  // Says which times to fetch, as [from, to] pairs with the most urgent first. Any other request ends.
  want(spans) {
    this.#wanted = spans.flatMap(([from, to]) => this.#numbers(from, to));
    if (this.#loading && !this.#wanted.includes(this.#loading.number)) this.#loading.request.abort();
    this.#load();
  }

  // Resolves once these times can be shown, or never will be.
  async arrived(from, to) {
    while (!this.isMissing && !this.problem && !this.#numbers(from, to).every((number) => this.#has(number))) await once(this, "change");
  }

  show(ms, isMoving) {
    const [{ video }, seconds] = [this, ms / 1000];
    const isThere = this.#has(Math.floor(ms / this.recording.videoMs));
    video.classList.toggle("late", !isThere);
    const ahead = video.currentTime - seconds;
    if (!isMoving || !isThere) {
      video.pause();
      if (isThere && Math.abs(ahead) > 0.002) video.currentTime = seconds;
    } else if (!video.seeking) {
      if (Math.abs(ahead) > JUMP_SECONDS) video.currentTime = seconds;
      else video.playbackRate = 1 - clamp(Math.round(ahead * 20) / 10, -0.3, 0.3);
      if (video.paused) video.play().catch(() => {}); // A pause that comes first rejects it.
    }
  }

  #numbers(from, to) {
    const [first, last] = [from, to].map((ms) => Math.floor(clamp(ms, 0, this.recording.duration) / this.recording.videoMs));
    return Array.from({ length: last - first + 1 }, (_none, n) => first + n);
  }

  // Asks the browser, which may have dropped the piece to save memory.
  #has(number) {
    const [{ buffered }, middle] = [this.video, ((number + 0.5) * this.recording.videoMs) / 1000];
    return Array.from(buffered, (_none, n) => n).some((n) => buffered.start(n) < middle && middle < buffered.end(n));
  }

  // One piece at a time, so that a slow computer is never flooded.
  async #load() {
    const number = this.#wanted.find((each) => !this.#has(each) && !this.#failed.has(each));
    if (this.#loading || !this.#buffer || this.isMissing || number === undefined) return;
    const request = new AbortController();
    this.#loading = { number, request };
    try {
      const piece = await fetchPiece(this.recording, "video", number, request.signal);
      if (piece.byteLength) await this.#append(number, piece);
      [this.isMissing, this.problem] = [!piece.byteLength, null];
    } catch (error) {
      if (!request.signal.aborted) {
        this.problem = error.message;
        this.#failed.add(number);
        setTimeout(() => this.#failed.delete(number), RETRY_MS);
      }
    }
    this.#loading = null;
    this.dispatchEvent(new Event("change"));
    this.#load();
  }

  async #append(number, piece) {
    const [buffer, seconds] = [this.#buffer, this.recording.videoMs / 1000];
    if (this.#kept.size >= PIECES_KEPT) {
      const oldest = [...this.#kept].find((each) => !this.#wanted.includes(each));
      this.#kept.delete(oldest);
      buffer.remove(oldest * seconds, (oldest + 1) * seconds);
      await once(buffer, "updateend");
    }
    buffer.timestampOffset = number * seconds;
    buffer.appendBuffer(piece);
    await once(buffer, "updateend");
    if (!this.#has(number)) throw new Error(_("This browser cannot play H.264 video."));
    this.#kept.add(number);
  }
}
