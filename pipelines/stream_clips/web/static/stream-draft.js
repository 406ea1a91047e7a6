// A person's list of songs until it is approved. The browser keeps one for all its tabs. A change from
// another tab or from the server is merged with it, and so is an undo, which takes back only this tab's edit.

import { cuts, merge, withKeysOf, withTheirs } from "./stream-merge.js";

const MOST_UNDONE = 200;
const STORED = /^backline\/.+\/draft$/;

function parse(text) {
  try {
    const { base, songs, conflicts = [] } = JSON.parse(text);
    return { base, songs, conflicts, isSpent: cuts(songs) === cuts(base.songs) && !conflicts.length };
  } catch {
    return null;
  }
}

export class Draft {
  #name;
  #text = null; // What this tab last read from the storage, or wrote to it.
  #past = []; // Each edit as the lists before and after it.
  #future = [];
  #base; // The server's list that the edits were made to.
  songs = [];
  conflicts = [];
  isKept = true;

  constructor(id, listed) {
    this.#name = `backline/${id}/draft`;
    [this.#base, this.songs] = [listed, withKeysOf([], listed.songs)];
    this.#withStorage(() => {
      const others = Object.keys(localStorage).filter((name) => STORED.test(name) && name !== this.#name);
      for (const name of others) if (parse(localStorage.getItem(name))?.isSpent) localStorage.removeItem(name);
    });
    this.follow(listed);
  }

  get version() { return this.#base.version; }
  get cuts() { return cuts(this.songs); }
  get isEdited() { return this.cuts !== cuts(this.#base.songs); }
  get canUndo() { return this.#past.length > 0; }
  get canRedo() { return this.#future.length > 0; }

  // Takes over what another tab has stored. True if there was anything.
  load() {
    const text = this.#withStorage(() => localStorage.getItem(this.#name));
    const stored = text !== this.#text && parse(text);
    if (!stored) return false;
    [this.#text, this.#base, this.conflicts] = [text, stored.base, stored.conflicts];
    this.songs = withKeysOf(this.songs, stored.songs);
    return true;
  }

  // Carries the edits over to the server's newest list. `approved` is a list that the server has just taken.
  follow(listed, approved) {
    this.load();
    if (listed.version === this.version && !approved) return;
    this.#merge(approved ?? this.#base.songs, this.songs, listed.songs);
    this.#base = { version: listed.version, songs: listed.songs };
    this.#store();
  }

  // A drag is many changes and one step to undo, so all but its first `amend`.
  set(songs, { amend = false } = {}) {
    if (cuts(songs) === this.cuts) return;
    const before = this.songs;
    this.#past = [...this.#past.slice(-MOST_UNDONE, amend ? -1 : undefined), [amend ? this.#past.at(-1)[0] : before, songs]];
    this.#future = [];
    if (this.load()) this.#merge(before, songs, this.songs);
    else this.songs = songs;
    this.#store();
  }

  discard() {
    this.set(withKeysOf(this.songs, this.#base.songs));
    this.conflicts = [];
    this.#store();
  }

  settle(conflict, side) {
    if (side === "theirs") this.set(withKeysOf(this.songs, withTheirs(this.songs, conflict)));
    this.load();
    this.conflicts = this.conflicts.filter((each) => JSON.stringify(each) !== JSON.stringify(conflict));
    this.#store();
  }

  undo() { this.#travel(this.#past, this.#future); }
  redo() { this.#travel(this.#future, this.#past); }

  #travel(from, to) {
    if (!from.length) return;
    const [before, after] = from.pop();
    to.push([after, before]);
    this.load();
    this.#merge(after, before, this.songs);
    this.#store();
  }

  #merge(base, mine, theirs) {
    const { songs, conflicts } = merge(base, mine, theirs);
    [this.songs, this.conflicts] = [withKeysOf(this.songs, songs), [...this.conflicts, ...conflicts]];
  }

  #store() {
    const text = JSON.stringify({ base: this.#base, songs: this.songs, conflicts: this.conflicts });
    this.isKept = false;
    this.#withStorage(() => {
      localStorage.setItem(this.#name, text);
      [this.#text, this.isKept] = [text, true];
    });
  }

  #withStorage(use) {
    try {
      return use();
    } catch {
      return null; // The storage is full or forbidden.
    }
  }
}
