// "Select all" in the list of items.

const boxes = () => [...document.querySelectorAll('#list [name="id"]')];

document.addEventListener("change", ({ target }) => {
  const all = document.querySelector("#select-all");
  if (target === all) for (const box of boxes()) box.checked = all.checked;
  else if (all) all.checked = boxes().every((box) => box.checked);
});
