// The list of songs as rows of fields. Rows are reused, so that focus and half-typed text stay.

import { doubtsOf, isLeftOut, marks } from "./stream-edits.js";
import { exact, short } from "./stream-times.js";
import { _ } from "./translation.js";

const LABELS = {
  title: (n) => _("Title of song {n}", { n }),
  artist: (n) => _("Artist of song {n}", { n }),
  start_ms: (n) => _("Start of song {n}", { n }),
  end_ms: (n) => _("End of song {n}", { n }),
};
export const labelOf = (field, number) => LABELS[field](number);

const badge = (text) => Object.assign(document.createElement("span"), { className: "badge attention", textContent: text });

export const rowOf = (list, key) => list.querySelector(`[data-song="${key}"]`);

export function drawRows(list, template, { songs, chosen, heard, recording }) {
  const keys = new Set(songs.map((song) => String(song.key)));
  for (const row of [...list.children]) if (!keys.has(row.dataset.song)) row.remove();
  songs.forEach((song, index) => {
    const row = rowOf(list, song.key) ?? template.content.firstElementChild.cloneNode(true);
    if (list.children[index] !== row) list.insertBefore(row, list.children[index]);
    const [isChosen, reasons] = [song.key === chosen?.key, marks(songs, song)];
    row.dataset.song = song.key;
    row.ariaCurrent = isChosen ? "true" : null;
    row.classList.toggle("doubted", reasons.length > 0);
    row.querySelector(".number").textContent = index + 1;
    row.querySelector(".length").textContent = short(song.end_ms - song.start_ms);
    row.querySelector(".doubts").replaceChildren(...reasons.map(badge));
    drawLines(row.querySelector(".reasons"), doubtsOf(song, recording), ({ at, words }) => [hearButton(at), words]);
    for (const field of row.querySelectorAll("input")) {
      const [value, isTime] = [song[field.name], field.matches(".time")];
      field.ariaLabel = labelOf(field.name, index + 1);
      field.classList.toggle("chosen", isChosen && field.name === chosen.side);
      field.classList.toggle("heard", isTime && heard.has(value));
      fill(field, isTime ? exact(value) : (value ?? ""));
    }
  });
}

export function drawLeftOut(list, leftOut, songs) {
  const shown = leftOut.filter((music) => isLeftOut(songs, music));
  drawLines(list, shown, ({ start_ms, end_ms, message }) => [
    hearButton(start_ms),
    `${message} (${short(end_ms - start_ms)})`,
    button("putBack", start_ms, _("Put back")),
  ]);
}

function described(song) {
  if (!song) return _("Dropped");
  return [`${exact(song.start_ms)} – ${exact(song.end_ms)}`, song.title ?? _("Unnamed"), song.artist].filter(Boolean).join(" · ");
}

export function drawConflicts(list, conflicts) {
  const side = (...parts) => {
    const line = document.createElement("span");
    line.append(...parts);
    return line;
  };
  drawLines(list, conflicts, ({ mine, theirs }, index) => [
    side(button("keepMine", index, _("Keep mine")), described(mine)),
    side(button("takeTheirs", index, _("Take the other")), described(theirs)),
  ]);
}

// Shows a line for each entry.
function drawLines(list, entries, contentOf) {
  const drawn = JSON.stringify(entries);
  if (list.dataset.drawn === drawn) return; // Drawing again would drop the keyboard's focus.
  list.dataset.drawn = drawn;
  list.replaceChildren(
    ...entries.map((entry, index) => {
      const line = document.createElement("p");
      line.append(...contentOf(entry, index));
      return line;
    }),
  );
}

const hearButton = (ms) => button("hear", ms, `▶ ${short(ms)}`);

function button(action, by, textContent) {
  const element = Object.assign(document.createElement("button"), { type: "button", textContent });
  Object.assign(element.dataset, { do: action, by });
  return element;
}

// The editor's field that holds text which is not in the list yet, if any.
export function typedField() {
  const field = document.activeElement;
  return field.matches("#editor input") && field.value !== field.defaultValue ? field : null;
}

// Leaves alone a field that is being typed in. Its default is what Escape goes back to.
export function fill(field, text) {
  const isTyping = field === typedField();
  field.defaultValue = text;
  if (!isTyping && field.value !== text) field.value = text;
}

export function typeIn(field) {
  field.focus();
  field.select();
}

// Scrolls the list alone: the waveform must stay where the person is looking.
export function reveal(list, key) {
  const row = rowOf(list, key);
  if (!row) return;
  const least = row.offsetTop + row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, least), row.offsetTop);
}
