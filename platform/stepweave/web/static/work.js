// What a person has done to a procedure or a pair, and how that stands to what the server has stored.
// Unsaved work lies in the tab's storage, so that neither leaving it nor a reload loses it.

import { exclusively } from "./input.js";
import { $, subject } from "./page.js";

const STORE = "unsaved:";
const canonical = (value) => JSON.stringify(Object.entries(value).sort());

export class Work {
  sent = []; // values that may or may not have been stored, as no answer came

  // `stored` is only ever the server's word: its `revision` and `value`, and whatever else it says.
  // `meaning` gives the part of a value that is saved.
  constructor(id, stored, meaning = (value) => value) {
    Object.assign(this, { name: `${STORE}${subject}:${id}`, meaning, value: stored.value, revision: stored.revision });
    Object.assign(this, JSON.parse(sessionStorage.getItem(this.name)));
    this.#learn(stored);
  }

  get isUnsaved() {
    return this.sent.length > 0 || !this.#isStored(this.value);
  }

  edit(value) {
    this.value = value;
    if (this.isUnsaved) return sessionStorage.setItem(this.name, JSON.stringify({ value, revision: this.revision, sent: this.sent }));
    this.revision = this.stored.revision;
    sessionStorage.removeItem(this.name);
  }

  discard() {
    this.sent = [];
    this.edit(this.stored.value);
  }

  // `send(revision)` posts it. It gives what is then stored, as `fetchStored()` does. A conflict has the status 409.
  async save(send, fetchStored, revision = this.revision) {
    const unanswered = this.sent;
    this.sent = [...unanswered, this.value];
    this.edit(this.value);
    try {
      const stored = await send(revision);
      [this.sent, this.revision] = [[], Math.min(stored.revision, revision + 1)];
      this.#learn(stored);
    } catch (error) {
      if (error.status && error.status < 500) this.sent = unanswered; // it is certain that nothing was stored
      this.edit(this.value);
      if (error.status !== 409) throw error;
      this.#learn(await fetchStored());
      if (this.revision === revision || this.revision !== this.stored.revision) throw error;
      await this.save(send, fetchStored);
    }
  }

  // If someone else has saved since, the work keeps its older revision, and saving it shows the conflict.
  #learn(stored) {
    this.stored = stored;
    if (stored.revision !== this.revision) {
      if (this.sent.some((each) => this.#isStored(each))) this.revision = stored.revision;
      this.sent = [];
    }
    this.edit(this.value);
  }

  #isStored(value) {
    return canonical(this.meaning(value)) === canonical(this.meaning(this.stored.value));
  }
}

const held = (prefix) => Object.keys(sessionStorage).filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
export const unsavedIds = () => held(`${STORE}${subject}:`).sort();

// The header's button leads to unsaved work that is not on the screen, each in its turn.
let turn = 0;
export function showUnsaved(others, open) {
  const foreign = held(STORE).length - unsavedIds().length;
  Object.assign($("unsaved"), { hidden: !others.length, textContent: `${others.length} unsaved` });
  $("unsaved").onclick = () => exclusively(() => open(others[turn++ % others.length]));
  $("foreign").hidden = !foreign;
  $("foreign").textContent = `This tab keeps unsaved work on another corpus or round (${foreign}). To save it, serve that at this address again.`;
}

addEventListener("beforeunload", (event) => held(STORE).length && event.preventDefault());
