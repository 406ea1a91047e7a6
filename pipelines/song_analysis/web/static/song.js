// The song page's player, and the buttons that take a line's time from it.

import { exactClock, playAlong } from "/songs/play-along.js";
import "./drafts.js";

const playing = new WeakSet();

// The player may appear, or be replaced, while the page is open.
function connect() {
  const audio = document.querySelector("#player audio");
  if (!audio || playing.has(audio)) return;
  playing.add(audio);
  const isEditing = () => document.querySelector("#line-list details[open]");
  playAlong(audio, () => document.querySelector("#follow").checked && !isEditing());
}

document.addEventListener("click", ({ target }) => {
  const name = target.dataset?.takes;
  if (!name) return;
  const ms = document.querySelector("#player audio").currentTime * 1000;
  const input = target.form.elements[name];
  input.value = exactClock(ms);
  input.dispatchEvent(new Event("input", { bubbles: true }));
});

document.addEventListener("refreshed", connect);
connect();
