// The recording's sound, fetched in short numbered pieces. The same samples are played and drawn.

import { _ } from "./translation.js";

const RATE = 24_000;
const PIECES_KEPT = 60;
const PEAK_MS = 10;
const RETRY_MS = 5000;

function peaksOf(buffer) {
  const [samples, width] = [buffer.getChannelData(0), (RATE * PEAK_MS) / 1000];
  const peaks = new Float32Array(Math.ceil(samples.length / width));
  for (let at = 0; at < samples.length; at++) {
    const bar = Math.floor(at / width);
    peaks[bar] = Math.max(peaks[bar], Math.abs(samples[at]));
  }
  return peaks;
}

// Resolves to a numbered piece of the recording's sound or video, or throws an error with words for the page.
export async function fetchPiece({ id, version }, kind, number, signal) {
  const response = await fetch(`/items/${id}/${kind}/${number}?v=${version}`, { signal }).catch(() => null);
  if (!response) throw new Error(_("Backline is not answering."));
  if (response.ok) return response.arrayBuffer();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  throw new Error((page.querySelector("#problem") ?? page.body).textContent);
}

export class Sound {
  #asked = new Map();
  #peaks = new Map();
  #decoder = new OfflineAudioContext(1, 1, RATE);
  hasArrived = false;
  problem = null;

  constructor(recording, onChange) {
    Object.assign(this, { recording, onChange });
  }

  // Resolves to an AudioBuffer, or to null with `problem` set.
  piece(number) {
    const piece = this.#asked.get(number) ?? this.#fetch(number);
    this.#asked.delete(number); // A Map keeps its order, so the one unused for longest comes first.
    this.#asked.set(number, piece);
    if (this.#asked.size > PIECES_KEPT) {
      const [oldest] = this.#asked.keys();
      this.#asked.delete(oldest);
      this.#peaks.delete(oldest);
    }
    return piece;
  }

  load(from, to) {
    const { pieceMs, duration } = this.recording;
    const first = Math.floor(Math.max(from, 0) / pieceMs);
    // Until the server has read the recording through, more requests would only use up the connections.
    const last = this.hasArrived ? Math.ceil(Math.min(to, duration) / pieceMs) - 1 : first;
    for (let number = first; number <= last; number++) this.piece(number);
  }

  // The loudest sample between two times, of those that have arrived.
  peak(from, to) {
    const bars = this.recording.pieceMs / PEAK_MS;
    let loudest = 0;
    for (let bar = Math.floor(from / PEAK_MS); bar < to / PEAK_MS; bar++) {
      loudest = Math.max(loudest, this.#peaks.get(Math.floor(bar / bars))?.[bar % bars] ?? 0);
    }
    return loudest;
  }

  async #fetch(number) {
    try {
      const buffer = await this.#decoder.decodeAudioData(await fetchPiece(this.recording, "sound", number));
      this.#peaks.set(number, peaksOf(buffer));
      [this.hasArrived, this.problem] = [true, null];
      return buffer;
    } catch (error) {
      this.problem = error.message;
      setTimeout(() => this.#asked.delete(number), RETRY_MS);
      return null;
    } finally {
      this.onChange();
    }
  }
}
