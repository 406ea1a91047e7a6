// Lets a person take a chosen file back, and refuses one that is too large before it is sent.

import { _ } from "./translation.js";

function update() {
  for (const field of document.querySelectorAll(".upload")) {
    const input = field.querySelector("input");
    const [file] = input.files;
    const n = input.dataset.maxMb;
    const isTooLarge = file?.size > n * 1e6;
    field.querySelector("button").hidden = !file;
    input.setCustomValidity(isTooLarge ? _("{name} is over {n} MB.", { name: file.name, n }) : "");
  }
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".upload button")) return;
  const input = target.parentElement.querySelector("input");
  input.value = "";
  input.focus();
  update();
});
document.addEventListener("change", update);
document.addEventListener("reset", () => setTimeout(update));
addEventListener("pageshow", update);
update();
