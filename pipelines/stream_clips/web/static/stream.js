// Starts the song editor once the page has one, and connects it to keys, pointers, other tabs and the live refresh.

import { actions, typed } from "./stream-actions.js";
import { Editor } from "./stream-editor.js";
import { Refusal, move, songAt } from "./stream-edits.js";
import { typedField, typeIn } from "./stream-rows.js";
import { _ } from "./translation.js";

const REACH = { mouse: 10, pen: 14, touch: 24 };
const GLANCE_MS = 1000;
let editor;
let postponed = null; // News from elsewhere, while a person types.
let unseenUntil = 0;

function listed() {
  const { songs, ...facts } = document.querySelector("#listed").dataset;
  return { ...facts, songs: JSON.parse(songs) };
}

function attempt(action) {
  let said;
  try {
    said = action();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    said = error;
  }
  editor.part("said").classList.toggle("failure", said instanceof Refusal);
  editor.say(said?.message ?? said ?? "");
  editor.draw();
}

const takeKeys = () => editor.part("close").focus({ preventScroll: true });

function onClick({ target, detail }) {
  const [button, row] = [target.closest("[data-do]"), target.closest("[data-song]")];
  if (row && !target.matches("input")) editor.choose({ key: Number(row.dataset.song), side: "start_ms" });
  if (!button || button.ariaDisabled === "true") return;
  if (detail) takeKeys(); // After a mouse click, Space plays, and does not press the button again.
  editor.part("approve").querySelector(".problem")?.remove();
  attempt(() => actions[button.dataset.do](editor, Number(button.dataset.by)));
}

function commit(field) {
  const text = field.value;
  if (text !== field.defaultValue) {
    field.value = field.defaultValue; // Whatever is accepted is drawn again.
    attempt(() => typed(editor, field, text));
  }
  if (!postponed) return;
  const { version } = editor.draft;
  takeIn(postponed);
  if (editor.draft.version !== version) unseenUntil = performance.now() + GLANCE_MS;
}

// Takes in a change from another tab or the server. Typed text comes first, since its row may be about to go.
function takeIn(news) {
  postponed = typedField() && (postponed === fromServer ? fromServer : news);
  if (postponed) return;
  const before = editor.draft.cuts;
  news();
  if (editor.draft.cuts !== before) attempt(() => _("The songs were changed elsewhere. This list has those changes, and yours too."));
}

const fromServer = () => editor.follow(listed());

function fromAnotherTab() {
  if (editor.draft.load()) editor.draw();
}

function nameOf({ key, ctrlKey, metaKey, shiftKey }) {
  if (!ctrlKey && !metaKey) return key.length > 1 ? `${shiftKey ? "Shift+" : ""}${key}` : key.toLowerCase().replace("+", "=");
  return key.toLowerCase() === "z" ? (shiftKey ? "y" : "z") : `Control+${key}`;
}

function onKey(event) {
  const { target } = event;
  if (event.altKey || event.isComposing || !(target === document.body || editor.root.contains(target))) return;
  const name = nameOf(event);
  if (target.matches("input")) {
    if (!["Enter", "Escape", "Control+Enter"].includes(name)) return;
    if (name === "Escape") target.value = target.defaultValue;
    takeKeys();
  }
  if (name === " " && target.matches("button")) return;
  const button = [...editor.root.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === name);
  if (button || name === "t") event.preventDefault();
  if (name === "t") typeIn(editor.part("playhead"));
  // A key that is held down moves things, but does not drop one song after another.
  if (!event.repeat || button?.dataset.by) button?.click();
  if (button && target === document.body) editor.part("close").scrollIntoView({ block: "nearest" });
}

function onFocus({ target }) {
  if (target.id === "playhead") editor.player.stop(); // A moving time cannot be typed over.
  const row = target.closest("[data-song]");
  if (!row) return;
  const [key, isTime] = [Number(row.dataset.song), target.matches(".time")];
  if (isTime || key !== editor.chosen.key) editor.choose({ key, side: isTime ? target.name : "start_ms" });
}

// A press on an edge drags it. Anywhere else, it moves the playhead.
function onPress(strip, press) {
  if (press.button) return;
  takeKeys();
  const [{ svg }, pressed] = [strip, strip.timeAt(press)];
  const distance = (edge) => Math.abs(strip.x(editor.timeOf(edge)) - strip.x(pressed));
  // The chosen edge comes first, so it wins where two songs meet.
  const [nearest] = [editor.chosen ?? [], editor.edges].flat().sort((a, b) => distance(a) - distance(b));
  const edge = strip === editor.close && nearest && distance(nearest) <= REACH[press.pointerType] && nearest;
  const [before, offset] = [editor.songs, edge && editor.timeOf(edge) - pressed];

  function dragEdge(event) {
    const songs = move(editor.songs, editor.song, edge.side, strip.timeAt(event) + offset, editor.recording);
    editor.draft.set(songs, { amend: editor.songs !== before });
    editor.player.stop(editor.timeOf(edge));
  }
  function goTo(event) {
    const [at, { isPlaying }] = [strip.timeAt(event), editor.player];
    const song = strip === editor.whole && songAt(editor.songs, at);
    if (song) editor.choose({ key: song.key, side: at - song.start_ms < song.end_ms - at ? "start_ms" : "end_ms" }, { stay: true });
    editor.seek(at, { centre: strip === editor.whole });
    if (isPlaying) actions.play(editor);
  }

  // The shape under the pointer is about to be drawn anew, so the strip itself takes the events.
  svg.setPointerCapture(press.pointerId);
  if (edge) editor.choose(edge, { stay: true });
  svg.onpointermove = edge ? dragEdge : null;
  svg.onpointerup = edge ? () => editor.listen() : goTo;
  svg.onlostpointercapture = () => (svg.onpointermove = svg.onpointerup = null);
}

function pauseClips() {
  for (const clip of document.querySelectorAll("#clips :is(video, audio)")) clip.pause();
}

function start(root) {
  editor = new Editor(root, listed());
  root.addEventListener("click", onClick);
  root.addEventListener("focusin", onFocus);
  root.addEventListener("focusout", ({ target }) => target.matches("input") && commit(target));
  document.addEventListener("keydown", onKey);
  for (const strip of [editor.whole, editor.close]) strip.svg.addEventListener("pointerdown", (press) => onPress(strip, press));

  let sent;
  root.addEventListener("submit", (event) => {
    // The click or key that ended the typing also brought in a list that nobody has looked at.
    if (performance.now() < unseenUntil) event.preventDefault();
    sent = editor.songs;
  });
  root.addEventListener("sent", () =>
    attempt(() => {
      // The server may have tidied a name. An edit made while it answered is still a draft.
      editor.follow(listed(), sent);
      return _("Approved.");
    }),
  );
  addEventListener("storage", () => takeIn(fromAnotherTab));
  // One thing sounds at a time.
  document.addEventListener("play", ({ target }) => (root.contains(target) ? pauseClips() : editor.player.stop()), true);
  editor.part("picture").addEventListener("click", () => attempt(() => actions.play(editor)));
  addEventListener("pagehide", () => document.activeElement.blur());
}

function refresh() {
  const root = document.querySelector("#editor");
  // A new detection or sound track needs a new editor. The draft outlasts it.
  if (editor && document.querySelector("#listed")?.dataset.recordingVersion !== editor.recording.version) location.reload();
  else if (!editor) root && start(root);
  else if (!editor.part("approve").ariaBusy) takeIn(fromServer);
}

// A clip plays when its row is opened, and stops when it is closed.
function onToggle({ target }) {
  const clip = target.closest(".clip")?.querySelector("video, audio");
  if (target.open) clip?.play().catch(() => {}); // A pause that comes first rejects it.
  else clip?.pause();
}

document.addEventListener("toggle", onToggle, true);
document.addEventListener("refreshed", refresh);
refresh();
