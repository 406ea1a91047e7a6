// Joins two people's changes to one list of songs. Songs have no ids, so they are paired by their times.

import { inOrder, overlap } from "./stream-edits.js";

const FIELDS = ["start_ms", "end_ms", "title", "artist"];

export const cuts = (songs) => JSON.stringify(songs, FIELDS);
const same = (a, b) => cuts(a) === cuts(b);

function likeness(a, b) {
  const shared = overlap(a, b) / (Math.max(a.end_ms, b.end_ms) - Math.min(a.start_ms, b.start_ms));
  return shared && shared + 4 * (a.start_ms === b.start_ms) + 3 * Boolean(a.title && a.title === b.title) + 2 * (a.end_ms === b.end_ms);
}

// Maps each song to the one that it has become in `others`, if any.
function pair(songs, others) {
  const candidates = songs.flatMap((song) => others.filter((other) => overlap(song, other)).map((other) => [song, other]));
  const [pairs, taken] = [new Map(), new Set()];
  for (const [song, other] of candidates.sort((a, b) => likeness(...b) - likeness(...a))) {
    if (pairs.has(song) || taken.has(other)) continue;
    pairs.set(song, other);
    taken.add(other);
  }
  return pairs;
}

// The song with both sides' changes. Where both changed a field, it has the value of `first`.
function joined(base, first, second) {
  const song = { ...first, ...Object.fromEntries(FIELDS.filter((field) => first[field] === base[field]).map((field) => [field, second[field]])) };
  return song.start_ms < song.end_ms ? song : first;
}

// Both lists were made from `base`. Where they disagree, `songs` has mine and `conflicts` has both.
export function merge(base, mine, theirs) {
  const [toMine, toTheirs] = [pair(base, mine), pair(base, theirs)];
  const [myNew, theirNew] = [[mine, toMine], [theirs, toTheirs]].map(([songs, pairs]) => {
    const known = new Set(pairs.values());
    return songs.filter((song) => !known.has(song));
  });
  const addedByBoth = pair(myNew, theirNew);
  const versions = [
    ...base.map((song) => [song, toMine.get(song), toTheirs.get(song)]),
    ...myNew.map((song) => [undefined, song, addedByBoth.get(song)]),
    ...theirNew.filter((song) => ![...addedByBoth.values()].includes(song)).map((song) => [undefined, undefined, song]),
  ];
  const conflicts = [];
  const songs = versions.flatMap(([was, my, their]) => {
    if (same(my, was) || same(my, their)) return their ?? [];
    if (same(their, was)) return my ?? [];
    if (was && my && their) [my, their] = [joined(was, my, their), joined(was, their, my)];
    if (!same(my, their)) conflicts.push({ mine: my, theirs: their });
    return my ?? [];
  });
  return { songs: inOrder(songs), conflicts };
}

// The list with the other side of a conflict in place of mine.
export function withTheirs(songs, { mine, theirs }) {
  const replaced = mine && pair([mine], songs).get(mine);
  return inOrder([...songs.filter((song) => song !== replaced), ...(theirs ? [theirs] : [])]);
}

// Gives each song the key of the shown one that it replaces, so that its row and the selection stay.
export function withKeysOf(shown, songs) {
  const pairs = pair(songs, shown);
  let last = Math.max(-1, ...shown.map(({ key }) => key));
  return songs.map((song) => ({ ...song, key: pairs.get(song)?.key ?? ++last }));
}
