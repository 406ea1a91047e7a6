// A button with data-browse opens a folder listing, and puts the chosen path in the field beside it.
// Its value is "folder" if a folder is wanted.

const dialog = document.querySelector("#picker");
let field = null;
let newest = 0;

// While a name is typed, only the entries are replaced, so that an input method is not disturbed.
async function list(path, words) {
  const turn = ++newest;
  const response = await fetch(`/folders?${new URLSearchParams({ path, words: words ?? "" })}`);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").body;
  if (turn !== newest) return;
  if (words === undefined) dialog.replaceChildren(...fresh.childNodes);
  else dialog.querySelector(".entries").replaceWith(fresh.querySelector(".entries"));
}

const paths = () => field.value.split("\n").filter((line) => line.trim());
const shownFolder = () => dialog.querySelector("#folder")?.dataset.path ?? "";

document.addEventListener("click", async ({ target }) => {
  const { browse, open, pick, close } = target.dataset ?? {};
  if (browse !== undefined) {
    field = target.closest(".field").querySelector("input, textarea");
    dialog.className = browse;
    await list(paths().at(-1) ?? localStorage.getItem("folder") ?? "");
    dialog.showModal();
  } else if (open) {
    await list(open);
    dialog.querySelector(".entries button")?.focus();
  } else if (pick) {
    const kept = field.matches("textarea") ? paths().filter((path) => path !== pick) : [];
    field.value = [...kept, pick].join("\n");
    field.dispatchEvent(new Event("input", { bubbles: true }));
    localStorage.setItem("folder", shownFolder());
    dialog.close();
  } else if (close !== undefined) {
    dialog.close();
  }
});

dialog.addEventListener("input", ({ target }) => list(shownFolder(), target.value));
