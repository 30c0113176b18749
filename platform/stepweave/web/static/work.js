// What a person has done to a procedure or a pair, and how that stands to what the server has stored.
// Unsaved work lies in the tab's storage, so that neither leaving it nor a reload loses it.

import { $, exclusively } from "./page.js";

const STORE = "unsaved:";
const canonical = (value) => JSON.stringify(Object.entries(value).sort());
const same = (a, b) => canonical(a) === canonical(b);

export class Conflict extends Error {
  constructor(message, theirs) {
    super(message);
    this.theirs = theirs;
  }
}

export class Work {
  // `fresh` has the server's `revision` and `value`, and whatever else the work builds on.
  // `meaning` gives the part of a value that is saved.
  constructor(id, fresh, meaning = (value) => value) {
    Object.assign(this, fresh, { id, meaning, stored: meaning(fresh.value), sent: [] });
    const held = JSON.parse(sessionStorage.getItem(STORE + id));
    if (!held) return;
    // If someone else has saved since, the work keeps its older revision, and saving it shows the conflict.
    const onlyTheAnswerWasLost = held.revision < fresh.revision && held.sent.some((each) => same(each, this.stored));
    Object.assign(this, onlyTheAnswerWasLost ? { value: held.value } : held);
    this.edit(this.value);
  }

  get isUnsaved() {
    return this.sent.length > 0 || !same(this.meaning(this.value), this.stored);
  }

  edit(value) {
    this.value = value;
    const { id, meaning, ...held } = this;
    if (this.isUnsaved) sessionStorage.setItem(STORE + id, JSON.stringify(held));
    else discard(id);
  }

  // `send(value, revision)` posts it, and `fetchFresh()` gives what the constructor takes.
  async save(send, fetchFresh, revision = this.revision) {
    const value = this.meaning(this.value);
    const unanswered = this.sent;
    this.sent = [...unanswered, value];
    this.edit(this.value);
    try {
      this.revision = (await send(value, revision)).revision;
    } catch (error) {
      if (error.status && error.status < 500) this.sent = unanswered; // it is certain that nothing was stored
      this.edit(this.value);
      if (error.status !== 409) throw (error.reasons?.unshift("Not saved."), error);
      const theirs = await fetchFresh();
      const stored = this.meaning(theirs.value);
      if (!unanswered.some((each) => same(each, stored))) throw new Conflict(error.message, theirs);
      if (!same(stored, value)) return this.save(send, fetchFresh, theirs.revision);
      this.revision = theirs.revision;
    }
    [this.stored, this.sent] = [value, []];
    this.edit(this.value);
  }
}

export const discard = (id) => sessionStorage.removeItem(STORE + id);

export const unsavedIds = () =>
  Object.keys(sessionStorage).filter((name) => name.startsWith(STORE)).map((name) => name.slice(STORE.length));

// The header's button, which leads to unsaved work that is not on the screen.
export function showUnsaved(others, open) {
  $("unsaved").hidden = !others.length;
  $("unsaved").textContent = `${others.length} unsaved`;
  $("unsaved").onclick = () => exclusively(() => open(others[0]));
}

// A save brings up the next item. A second click or Enter was meant for the last one, and must not save this.
const GLANCE = 1000; // ms
let movedOn = -Infinity;

export const markMovedOn = () => (movedOn = performance.now());
export const markSeen = () => (movedOn = -Infinity);

export function isRepeatedPress() {
  if (performance.now() - movedOn > GLANCE) return false;
  markMovedOn();
  return true;
}

addEventListener("beforeunload", (event) => unsavedIds().length && event.preventDefault());
