// The sheet reads without this script. It adds the word cards, peeking and the player's
// controls. It follows play-along.js, in one module.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function wordCards() {
  const card = document.getElementById("card");
  const edge = 8;
  let shown = null;

  function hide() {
    shown?.removeAttribute("aria-describedby");
    shown = null;
    card.hidden = true;
  }

  function show(word) {
    hide();
    if (!word) return;
    const line = word.closest(".line");
    const entry = all(".meanings li", line)[all(".word", line).indexOf(word)];
    card.replaceChildren(...entry.cloneNode(true).childNodes);
    card.hidden = false;
    word.setAttribute("aria-describedby", card.id);
    shown = word;
    place(word.getBoundingClientRect());
  }

  // Under the word, unless the player or the end of the window is in the way.
  function place(word) {
    const floor = document.querySelector(".player")?.getBoundingClientRect().top ?? innerHeight;
    const fitsBelow = word.bottom + edge + card.offsetHeight <= floor;
    const top = fitsBelow ? word.bottom + edge / 2 : word.top - card.offsetHeight - 2 * edge;
    const rightmost = document.documentElement.clientWidth - card.offsetWidth - edge;
    card.style.left = `${scrollX + Math.max(edge, Math.min(word.left - edge, rightmost))}px`;
    card.style.top = `${scrollY + top}px`;
  }

  const showAt = ({ target }) => card.contains(target) || show(target.closest(".word"));
  // Moves only: a page that scrolls under a resting pointer must not open or close cards.
  addEventListener("pointermove", (event) => event.pointerType === "mouse" && showAt(event));
  addEventListener("pointerup", showAt);
  addEventListener("focusin", showAt);
  addEventListener("keydown", ({ key }) => key === "Escape" && hide());
  addEventListener("resize", hide);
}

function peeking() {
  const partsOf = (name) => all(`[data-part="${name}"]${name === "readings" ? ", .word:has(rt)" : ""}`);

  for (const box of all(".switches input")) {
    const cover = () => {
      for (const part of partsOf(box.value)) {
        part.classList.remove("peek");
        part.classList.toggle("covered", !box.checked);
        if (part.matches(".word")) continue;
        if (box.checked) part.removeAttribute("tabindex");
        else part.tabIndex = 0;
      }
    };
    box.addEventListener("change", cover);
    // A browser may restore the switches on reload.
    addEventListener("pageshow", cover);
  }

  addEventListener("click", ({ target }) => target.closest(".covered")?.classList.toggle("peek"));
  addEventListener("keydown", (event) => {
    if (!["Enter", " "].includes(event.key) || !event.target.matches(".covered")) return;
    event.preventDefault();
    event.target.classList.toggle("peek");
  });
}

function following(audio) {
  const follow = document.getElementById("follow");
  const lines = all(".line[data-start]");
  for (const label of all(".player label")) label.hidden = lines.length === 0;
  playAlong(audio, () => follow.checked);

  for (const line of lines) {
    line.addEventListener("click", ({ target }) => {
      // Looking a word up, peeking and selecting text leave the music where it is.
      if (target.closest(".word, .covered, button") || !getSelection().isCollapsed) return;
      playFrom(audio, Number(line.dataset.start));
    });
  }

  const reportError = () => (document.getElementById("unplayable").hidden = !audio.error);
  audio.addEventListener("error", reportError);
  reportError();
}

// A file cannot change itself, so times are kept in the browser, with the commands that store them.
function adjusting(audio) {
  const panel = document.getElementById("adjust");
  const lines = all(".line[data-start]");
  if (!lines.length) return;
  const written = new Map(lines.map((line) => [line, { ...line.dataset }]));
  // A change belongs to the times that it was made to, so a sheet that is exported anew drops it.
  const keyOf = (line) => `${panel.dataset.song} ${JSON.stringify(written.get(line))}`;
  const changedEdges = (line) => ["start", "end"].filter((edge) => line.dataset[edge] !== written.get(line)[edge]);
  let chosen = lines[0];

  function setTimes(line, { start, end }) {
    Object.assign(line.dataset, { start, end });
    line.querySelector(".time").textContent = exactClock(start).slice(0, -3);
  }

  function show() {
    document.getElementById("adjusted-line").textContent = chosen.dataset.number;
    for (const edge of ["start", "end"]) {
      document.getElementById(`adjusted-${edge}`).value = exactClock(chosen.dataset[edge]);
    }
    const commands = lines.filter((line) => changedEdges(line).length).map((line) => {
      const flags = changedEdges(line).map((edge) => `--${edge} ${exactClock(line.dataset[edge])}`);
      return `backline correct ${panel.dataset.song} ${line.dataset.number} ${flags.join(" ")}`;
    });
    document.querySelector("#keep-times code").textContent = commands.join("\n");
    document.getElementById("keep-times").hidden = !commands.length;
  }

  // A browser may deny storage to a file, and the times then last until the page is closed.
  function withStorage(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  panel.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    const { edge, by } = target.dataset;
    const times = { ...(edge ? chosen.dataset : written.get(chosen)) };
    if (edge) times[edge] = Math.max(by ? Number(times[edge]) + Number(by) : Math.round(audio.currentTime * 1000), 0);
    if (Number(times.end) <= Number(times.start)) {
      if (edge === "end") return;
      times.end = times.start + (chosen.dataset.end - chosen.dataset.start);
    }
    setTimes(chosen, times);
    withStorage((storage) => storage.setItem(keyOf(chosen), JSON.stringify(times)));
    show();
    if (by) playFrom(audio, edge === "start" ? times.start : times.end - 1000);
  });

  for (const line of lines) {
    const stored = withStorage((storage) => JSON.parse(storage.getItem(keyOf(line))));
    if (stored) setTimes(line, stored);
    line.addEventListener("click", () => {
      chosen = line;
      show();
    });
  }
  const box = document.getElementById("adjusting");
  const toggle = () => (panel.hidden = !box.checked);
  box.addEventListener("change", toggle);
  addEventListener("pageshow", toggle);
  show();
}

wordCards();
peeking();
all("audio").forEach(following);
all("audio").forEach(adjusting);
