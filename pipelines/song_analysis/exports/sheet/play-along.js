// Plays a song along its lines. The study sheet and the console's song page both use it.
// A line is an element with data-start and data-end, in milliseconds. It may hold a button.time,
// which plays from it, and a button.loop, which repeats it.

const TICK_MS = 40;
// A loop starts a little early, so that the first sound is whole.
const LEAD_MS = 200;

export function exactClock(ms) {
  const hundredths = Math.round(ms / 10);
  const seconds = ((hundredths % 6000) / 100).toFixed(2).padStart(5, "0");
  return `${Math.floor(hundredths / 6000)}:${seconds}`;
}

export function playFrom(audio, ms) {
  audio.currentTime = Math.max(ms, 0) / 1000;
  // A pause rejects a pending play, and a real failure also fires "error".
  audio.play().catch(() => {});
}

export function playAlong(audio, shouldFollow) {
  let looped = null;
  let current = null;
  let timer;
  const now = () => Math.round(audio.currentTime * 1000);
  const spanOf = (line) => [Number(line.dataset.start), Number(line.dataset.end)];
  const restart = () => playFrom(audio, spanOf(looped)[0] - LEAD_MS);

  // Marks are set from scratch each time, since the console may have redrawn the lines.
  function mark() {
    const before = current;
    current = null;
    for (const line of document.querySelectorAll("[data-start]")) {
      const [start, end] = spanOf(line);
      const isSung = looped ? line === looped : start <= now() && now() < end;
      if (isSung !== line.hasAttribute("aria-current")) line.ariaCurrent = isSung ? "true" : null;
      const button = line.querySelector("button.loop");
      if (button && button.ariaPressed !== `${line === looped}`) button.ariaPressed = line === looped;
      if (isSung) current = line;
    }
    if (current && current !== before && shouldFollow()) current.scrollIntoView({ block: "center" });
  }

  function tick() {
    if (!looped?.dataset.start) looped = null;
    if (looped && (audio.ended || (!audio.paused && now() >= spanOf(looped)[1]))) restart();
    mark();
  }

  audio.addEventListener("play", () => {
    clearInterval(timer);
    timer = setInterval(tick, TICK_MS);
  });
  audio.addEventListener("pause", () => clearInterval(timer));
  audio.addEventListener("seeking", () => {
    const [start, end] = looped ? spanOf(looped) : [];
    if (now() < start - 2 * LEAD_MS || now() > end) looped = null;
  });
  for (const event of ["timeupdate", "ended"]) audio.addEventListener(event, tick);
  document.addEventListener("refreshed", mark);

  document.addEventListener("click", (event) => {
    const button = event.target.closest("button.time, button.loop");
    if (!button) return;
    event.preventDefault();
    const line = button.closest("[data-start]");
    looped = button.matches(".loop") && line !== looped ? line : null;
    if (looped) restart();
    else if (button.matches(".time")) playFrom(audio, spanOf(line)[0]);
    mark();
  });
}
