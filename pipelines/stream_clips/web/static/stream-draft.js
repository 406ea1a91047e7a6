// A person's list of songs until it is approved: kept in the browser, with undo, and never overwritten.

const MOST_UNDONE = 200;

const cuts = (songs) => JSON.stringify(songs, ["start_ms", "end_ms", "title", "artist"]);

export class Draft {
  #name;
  #past = [];
  #future = [];
  #listed; // The server's list now.
  #base; // The server's list when the editing began.
  songs;
  isKept = true;

  constructor(id, listed) {
    this.#name = `backline/${id}/draft`;
    const stored = this.#stored();
    this.#base = stored?.base ?? listed;
    this.songs = stored?.songs ?? listed.songs;
    this.follow(listed);
  }

  get version() { return this.#base.version; }
  get cuts() { return cuts(this.songs); }
  get isEdited() { return this.cuts !== cuts(this.#base.songs); }
  get isStale() { return this.version !== this.#listed.version; }
  get canUndo() { return this.#past.length > 0; }
  get canRedo() { return this.#future.length > 0; }

  // The server's list replaces this one only when no edit would be lost.
  follow(listed) {
    this.#listed = listed;
    if (!this.isStale) return;
    if (this.cuts === cuts(listed.songs)) this.rebase();
    else if (!this.isEdited) {
      [this.#base, this.songs, this.#past, this.#future] = [listed, listed.songs, [], []];
    }
  }

  // From now on, approving knowingly replaces the server's list.
  rebase() {
    this.#base = this.#listed;
    this.#store();
  }

  discard() {
    this.set(this.#listed.songs);
    this.rebase();
  }

  // A drag is many changes and one step to undo, so all but its first `amend`.
  set(songs, { amend = false } = {}) {
    if (cuts(songs) === this.cuts) return;
    if (!amend) this.#past = [...this.#past.slice(-MOST_UNDONE), this.songs];
    [this.songs, this.#future] = [songs, []];
    this.#store();
  }

  undo() { this.#travel(this.#past, this.#future); }
  redo() { this.#travel(this.#future, this.#past); }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.songs);
    this.songs = from.pop();
    this.#store();
  }

  #store() {
    try {
      if (this.isEdited) localStorage.setItem(this.#name, JSON.stringify({ base: this.#base, songs: this.songs }));
      else localStorage.removeItem(this.#name);
      this.isKept = true;
    } catch {
      this.isKept = false; // Storage is full or forbidden.
    }
  }

  #stored() {
    try {
      const stored = JSON.parse(localStorage.getItem(this.#name));
      return Array.isArray(stored.songs) && Array.isArray(stored.base.songs) ? stored : null;
    } catch {
      return null;
    }
  }
}
