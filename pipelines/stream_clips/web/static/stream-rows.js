// The list of songs as rows of fields. Rows are reused, so that focus and half-typed text stay.

import { doubts, isLeftOut } from "./stream-edits.js";
import { exact, short } from "./stream-times.js";

const LABELS = { title: "Title", artist: "Artist", start_ms: "Start", end_ms: "End" };

const badge = (text) => Object.assign(document.createElement("span"), { className: "badge attention", textContent: text });

export const rowOf = (list, key) => list.querySelector(`[data-song="${key}"]`);

export function drawRows(list, template, songs, chosen, heard) {
  const keys = new Set(songs.map((song) => String(song.key)));
  for (const row of [...list.children]) if (!keys.has(row.dataset.song)) row.remove();
  songs.forEach((song, index) => {
    const row = rowOf(list, song.key) ?? template.content.firstElementChild.cloneNode(true);
    if (list.children[index] !== row) list.insertBefore(row, list.children[index]);
    const [isChosen, reasons] = [song.key === chosen?.key, doubts(songs, song)];
    row.dataset.song = song.key;
    row.ariaCurrent = isChosen ? "true" : null;
    row.classList.toggle("doubted", reasons.length > 0);
    row.querySelector(".number").textContent = index + 1;
    row.querySelector(".length").textContent = short(song.end_ms - song.start_ms);
    row.querySelector(".doubts").replaceChildren(...reasons.map(badge));
    drawPlaces(row.querySelector(".reasons"), (song.doubts ?? []).map(({ at_ms, message }) => [at_ms ?? song.start_ms, message]));
    for (const field of row.querySelectorAll("input")) {
      const [value, isTime] = [song[field.name], field.matches(".time")];
      field.ariaLabel = `${LABELS[field.name]} of song ${index + 1}`;
      field.classList.toggle("chosen", isChosen && field.name === chosen.side);
      field.classList.toggle("heard", isTime && heard.has(value));
      fill(field, isTime ? exact(value) : (value ?? ""));
    }
  });
}

export function drawLeftOut(list, leftOut, songs) {
  const shown = leftOut.filter((music) => isLeftOut(songs, music));
  const places = shown.map(({ start_ms, end_ms, message }) => [start_ms, `${message} It lasts ${short(end_ms - start_ms)}.`]);
  drawPlaces(list, places, (ms) => [button("putBack", ms, "Put back")]);
}

// Lists words about places in the recording, each with a button that plays the place.
function drawPlaces(list, places, moreButtons = () => []) {
  const drawn = JSON.stringify(places);
  if (list.dataset.drawn === drawn) return; // Drawing again would drop the keyboard's focus.
  list.dataset.drawn = drawn;
  list.replaceChildren(
    ...places.map(([ms, words]) => {
      const line = document.createElement("p");
      line.append(button("hear", ms, `▶ ${short(ms)}`), words, ...moreButtons(ms));
      return line;
    }),
  );
}

function button(action, ms, textContent) {
  const element = Object.assign(document.createElement("button"), { type: "button", textContent });
  Object.assign(element.dataset, { do: action, by: ms });
  return element;
}

// Leaves alone a field that is being typed in. Its default is what Escape goes back to.
export function fill(field, text) {
  const isTyping = field === document.activeElement && field.value !== field.defaultValue;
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
