// The sheet reads without this script. It adds the word cards, peeking and following the audio.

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
  follow.parentElement.hidden = lines.length === 0;

  audio.addEventListener("timeupdate", () => {
    const now = Math.round(audio.currentTime * 1000);
    for (const line of lines) {
      const isSung = Number(line.dataset.start) <= now && now < Number(line.dataset.end);
      if (isSung === line.hasAttribute("aria-current")) continue;
      line.ariaCurrent = isSung ? "true" : null;
      if (isSung && follow.checked) line.scrollIntoView({ block: "center" });
    }
  });

  for (const line of lines) {
    line.addEventListener("click", ({ target }) => {
      // Looking a word up, peeking and selecting text leave the music where it is.
      if (target.closest(".word, .covered")) return;
      if (!target.closest("button") && !getSelection().isCollapsed) return;
      audio.currentTime = line.dataset.start / 1000;
      // A pause rejects a pending play, and a real failure also fires "error".
      audio.play().catch(() => {});
    });
  }

  const reportError = () => (document.getElementById("unplayable").hidden = !audio.error);
  audio.addEventListener("error", reportError);
  reportError();
}

wordCards();
peeking();
all("audio").forEach(following);
