// Keeps a page current without reloading it, and sends its forms without losing what was typed.
// Every page also works without this file.

import { _ } from "./translation.js";

const PAUSE_MS = 1500;
const NOTICE_MS = 8000;
const main = document.querySelector("main");
let etag = "";
let newest = 0;
let noticeTimer;

// Not `node.id`, which in a form is its field named "id".
const idOf = (node) => node.getAttribute?.("id");

// Changes only what differs, so focus, typed text, open sections and a playing video all stay.
// An element with data-still belongs to a script of its own.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-still") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map(idOf));
  const named = new Map();
  for (const child of [...old.children].filter(idOf)) {
    if (wanted.has(idOf(child))) named.set(idOf(child), child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = named.get(idOf(child));
    // Blank text must not push a named element out of its place: moving it would take its focus.
    while (match && next && next !== match && !idOf(next)) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (!idOf(child) && next && !idOf(next) && next.nodeName === child.nodeName) match = next;
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
  while (next) {
    const passed = next;
    next = next.nextSibling;
    if (!passed.matches?.(".problem")) passed.remove();
  }
}

const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function announce(text) {
  const notice = Object.assign(document.querySelector("#notice"), { textContent: text, hidden: !text });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MS + 60 * text.length);
}

const noticeIn = (page) => page.querySelector("#notice").textContent;

async function show(response, turn) {
  const page = await parse(response);
  if (noticeIn(page)) announce(noticeIn(page));
  if (turn !== newest) return;
  etag = response.headers.get("etag") ?? "";
  document.title = page.title;
  morph(main, page.querySelector("main"));
  document.dispatchEvent(new CustomEvent("refreshed"));
}

async function refresh() {
  if (!document.hidden && !document.querySelector("#problem, form[aria-busy]")) {
    const turn = ++newest;
    const asked = { headers: { "If-None-Match": etag, "X-Poll": "1" }, cache: "no-store" };
    const response = await fetch(location.href, asked).catch(() => null);
    document.querySelector("#offline").hidden = [200, 304, 404].includes(response?.status);
    if ([200, 404].includes(response?.status)) await show(response, turn).catch(console.error);
  }
  setTimeout(refresh, PAUSE_MS);
}

function complain(form, text) {
  const problem = Object.assign(document.createElement("p"), { className: "problem", role: "alert" });
  problem.textContent = text;
  form.append(problem);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.method !== "post") return;
  event.preventDefault();
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const turn = ++newest;
  form.ariaBusy = "true";
  form.querySelector(".problem")?.remove();
  try {
    const address = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    const response = await fetch(address, { method: "POST", body: new FormData(form, event.submitter) });
    if (!response.ok) {
      const page = await parse(response);
      complain(form, (page.querySelector("#problem") ?? page.body).textContent);
    } else if (new URL(response.url).pathname !== location.pathname) {
      // Back must not bring up a filled form, whose file would be sent again with the next input.
      form.reset();
      sessionStorage.setItem("notice", noticeIn(await parse(response)));
      location.assign(response.url);
    } else {
      await show(response, turn);
      form.reset();
      form.dispatchEvent(new CustomEvent("sent", { bubbles: true }));
    }
  } catch {
    complain(form, _("Backline did not answer. What you typed is still here."));
  } finally {
    form.ariaBusy = null;
  }
});

announce(sessionStorage.getItem("notice") || noticeIn(document));
sessionStorage.removeItem("notice");
setTimeout(refresh, PAUSE_MS);
