// What can be done to a list of songs. Each gives a new list, or throws a Refusal that says why not.

import { clamp } from "./stream-times.js";
import { _ } from "./translation.js";

const UNSURE_BELOW = 0.5;
const USUAL_SONG_MS = 240_000;

export class Refusal extends Error {}

// A song's key lets the selection and its row follow it through edits.
const newKey = (songs) => Math.max(-1, ...songs.map((song) => song.key)) + 1;
export const inOrder = (songs) => songs.toSorted((a, b) => a.start_ms - b.start_ms || a.end_ms - b.end_ms);
const unnamed = (songs, start_ms, end_ms) => ({ key: newKey(songs), start_ms, end_ms, title: null, artist: null, confidence: 1 });

export const songAt = (songs, ms) => songs.findLast((song) => song.start_ms <= ms && ms < song.end_ms);
export const drop = (songs, song) => songs.filter((other) => other.key !== song.key);
// A change settles the song's doubts.
export const change = (songs, song, fields) => inOrder([...drop(songs, song), { ...song, ...fields, doubts: [] }]);

export function limits(song, side, { duration, shortest }) {
  return side === "start_ms" ? [0, song.end_ms - shortest] : [song.start_ms + shortest, duration];
}

export function move(songs, song, side, ms, recording) {
  const to = clamp(Math.round(ms), ...limits(song, side, recording));
  return to === song[side] ? songs : change(songs, song, { [side]: to, confidence: 1 });
}

export function split(songs, ms, { shortest }) {
  const song = songAt(songs, ms);
  if (!song || ms - song.start_ms < shortest || song.end_ms - ms < shortest) {
    throw new Refusal(_("To split, put the playhead inside a song, a second or more from its edges."));
  }
  return inOrder([...change(songs, song, { end_ms: ms, confidence: 1 }), unnamed(songs, ms, song.end_ms)]);
}

export function join(songs, song) {
  const next = songs[songs.indexOf(song) + 1];
  if (!next) throw new Refusal(_("This is the last song, so there is none to join it with."));
  const { title, artist } = song.title ? song : next;
  return change(drop(songs, next), song, { end_ms: Math.max(song.end_ms, next.end_ms), title, artist, confidence: 1 });
}

export function add(songs, ms, { duration, shortest }) {
  const room = (songs.find((song) => song.start_ms > ms)?.start_ms ?? duration) - ms;
  if (songAt(songs, ms) || room < shortest) {
    throw new Refusal(_("To add a song, put the playhead at its start, outside the other songs."));
  }
  return inOrder([...songs, unnamed(songs, ms, ms + Math.min(room, USUAL_SONG_MS))]);
}

export const overlap = (a, b) => Math.max(Math.min(a.end_ms, b.end_ms) - Math.max(a.start_ms, b.start_ms), 0);

export const isLeftOut = (songs, music) => 2 * songs.reduce((sum, song) => sum + overlap(song, music), 0) < music.end_ms - music.start_ms;
export const putBack = (songs, { start_ms, end_ms }) => inOrder([...songs, unnamed(songs, start_ms, end_ms)]);

const isUnsure = (song) => song.doubts?.length || song.confidence < UNSURE_BELOW;
const overlapped = (songs, song) => songs.slice(songs.indexOf(song) + 1).find((next) => next.start_ms < song.end_ms);

// Why a person should look at this song, in a word or two each.
export const marks = (songs, song) => [isUnsure(song) && _("unsure"), !song.title && _("unnamed"), overlapped(songs, song) && _("overlaps next")].filter(Boolean);

// The doubts that detection has about a song, each with its place and its words in the page's language.
export const doubtsOf = (song, { doubtWords }) =>
  (song.doubts ?? []).map(({ at_ms, code }) => ({ at: at_ms ?? song.start_ms, words: doubtWords[code] ?? _("Check this place.") }));

// Every place that a mark stands for, in order of time. Doubts at one time are one place.
export function placesToCheck(songs, recording) {
  const places = new Map();
  for (const song of songs) {
    const [doubts, next] = [doubtsOf(song, recording), overlapped(songs, song)];
    if (isUnsure(song) && !doubts.length) doubts.push({ at: song.start_ms, words: _("It may not be one whole song.") });
    if (!song.title) doubts.push({ at: song.start_ms, words: recording.doubtWords.unnamed });
    if (next) doubts.push({ at: next.start_ms, words: _("Two songs overlap here.") });
    for (const { at, words } of doubts) places.set(at, { at, song, words: [...(places.get(at)?.words ?? []), words] });
  }
  return [...places.values()].sort((a, b) => a.at - b.at);
}
