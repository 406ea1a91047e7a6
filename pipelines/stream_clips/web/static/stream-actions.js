// What each button, key and field of the editor does. An action may return words that say what it did.

import * as edits from "./stream-edits.js";
import { cuts } from "./stream-merge.js";
import { rowOf, typeIn } from "./stream-rows.js";
import { exact, parse } from "./stream-times.js";
import { _ } from "./translation.js";

function moveEdge(editor, ms) {
  const [song, { side }] = [editor.song, editor.chosen];
  const [least, most] = edits.limits(song, side, editor.recording);
  if (ms < least || ms > most) throw new edits.Refusal(_("This edge must lie between {least} and {most}.", { least: exact(least), most: exact(most) }));
  editor.draft.set(edits.move(editor.songs, song, side, ms, editor.recording));
  editor.seek(ms);
  const time = exact(ms);
  return side === "end_ms" ? _("The end is now at {time}.", { time }) : _("The start is now at {time}.", { time });
}

function begin(editor, edit) {
  const { at } = editor.player;
  editor.draft.set(edit(editor.songs, at, editor.recording));
  editor.choose({ key: edits.songAt(editor.songs, at).key, side: "start_ms" });
  return exact(at);
}

// Goes to the song that undo or redo has changed, so that the change is seen.
function travel(editor, direction) {
  const before = new Set(editor.songs.map(cuts));
  editor.draft[direction]();
  const changed = editor.songs.find((song) => !before.has(cuts(song)));
  if (changed) editor.choose({ key: changed.key, side: editor.chosen.side });
}

function timeIn(text) {
  const ms = parse(text);
  if (ms === null) throw new edits.Refusal(_("“{text}” is no time. Type it as 3:05, or as 1:03:05.5.", { text }));
  return ms;
}

export const actions = {
  step(editor, by) {
    const { edges, chosen } = editor;
    const index = edges.findIndex(({ key, side }) => key === chosen.key && side === chosen.side);
    // The page opens on the first edge, which must not be passed over unheard.
    const edge = edges[index || editor.hasListened ? index + by : 0];
    if (!edge) return by > 0 ? _("That was the last edge. Approve when you are happy.") : _("This is the first edge.");
    editor.choose(edge);
    editor.listen();
  },
  doubt(editor, by) {
    const { places } = editor;
    const place = editor.nextPlace(by);
    if (!place) return _("No doubts are left. Approve when you are happy.");
    editor.visit(place);
    const number = places.findIndex(({ at }) => at === place.at) + 1;
    return _("Doubt {n} of {count}: {words}", { n: number, count: places.length, words: place.words.join(" ") });
  },
  listen(editor) {
    editor.listen();
    return _("The tick marks the edge.");
  },
  hear(editor, ms) {
    editor.hear(ms);
    return _("The tick marks the place.");
  },
  putBack(editor, ms) {
    const music = editor.recording.leftOut.find(({ start_ms }) => start_ms === ms);
    editor.draft.set(edits.putBack(editor.songs, music));
    editor.choose({ key: editor.songs.find(({ start_ms }) => start_ms === ms).key, side: "start_ms" });
    return _("Put back the music at {time}.", { time: exact(ms) });
  },
  play({ player, recording }) {
    if (player.isPlaying) player.stop();
    else player.play(player.at, recording.duration);
  },
  skip(editor, by) {
    const { isPlaying, at } = editor.player;
    editor.seek(at + by);
    if (isPlaying) actions.play(editor);
  },
  zoom: (editor, by) => editor.zoom(by),
  nudge: (editor, by) => moveEdge(editor, editor.song[editor.chosen.side] + by),
  mark: (editor) => moveEdge(editor, editor.player.at),
  rename(editor) {
    typeIn(rowOf(editor.part("songs"), editor.song.key).querySelector("[name=title]"));
    return _("Enter keeps the name, and Escape goes back.");
  },
  split: (editor) => _("Split at {time}.", { time: begin(editor, edits.split) }),
  add: (editor) => _("Added a song at {time}. Its end is a guess, so check that next.", { time: begin(editor, edits.add) }),
  join(editor) {
    editor.draft.set(edits.join(editor.songs, editor.song));
    editor.choose({ key: editor.song.key, side: "end_ms" });
    return _("Joined with the next song.");
  },
  drop(editor) {
    const [song, index] = [editor.song, editor.songs.indexOf(editor.song)];
    editor.draft.set(edits.drop(editor.songs, song));
    editor.choose(editor.edges[index * 2] ?? editor.edges.at(-2));
    return _("Dropped song {n}. Undo brings it back.", { n: index + 1 });
  },
  undo: (editor) => travel(editor, "undo"),
  redo: (editor) => travel(editor, "redo"),
  discard(editor) {
    editor.draft.discard();
    return _("These are the saved songs. Undo brings your edits back.");
  },
  keepMine: ({ draft }, index) => draft.settle(draft.conflicts[index], "mine"),
  takeTheirs: ({ draft }, index) => draft.settle(draft.conflicts[index], "theirs"),
};

export function typed(editor, field, text) {
  if (field.id === "playhead") return editor.seek(timeIn(text), { centre: true });
  const song = editor.songs.find(({ key }) => key === Number(field.closest("li").dataset.song));
  if (!field.matches(".time")) return editor.draft.set(edits.change(editor.songs, song, { [field.name]: text.trim() || null }));
  editor.choose({ key: song.key, side: field.name }, { stay: true });
  return moveEdge(editor, timeIn(text));
}
