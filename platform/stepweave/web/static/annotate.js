// Moves between procedures, and saves them.

import { treeOf } from "./draft.js";
import { Editor, drawing } from "./editor.js";
import { $, element, exclusively, get, isShortcut, onKey, person, post, showDialog, showProgress, signIn, tell } from "./page.js";
import { Conflict, Work, discard, isRepeatedPress, markMovedOn, markSeen, showUnsaved, unsavedIds } from "./work.js";

const STATES = { new: "", done: "done", stale: "text changed" };
const MATCHES = 50;

const visited = [];
let editor, work;

const fetchProcedure = (key) => get(`/api/procedures/${key}`);
const when = (saved) => new Date(saved.at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function freshOf({ revision, draft, basis, start, confidence, materials, saved }) {
  return { revision, value: draft, basis, start, confidence, listed: materials, saved };
}

async function open(key) {
  const procedure = await fetchProcedure(key).catch((error) => {
    if (error.status === 404) discard(key);
    throw error;
  });
  const opened = new Work(key, freshOf(procedure), treeOf);
  const news = opened.basis === procedure.basis ? [] : [await carryOver(opened, procedure)];
  [work, editor] = [opened, new Editor(procedure, opened, () => (markSeen(), showState()))];
  if (visited.at(-1) !== key) visited.push(key);
  history.replaceState(null, "", `#${key}`);
  $("title").textContent = $("title").title = procedure.title ?? procedure.id;
  $("about").textContent = [procedure.id, procedure.split, procedure.synthetic && "synthetic"].filter(Boolean).join(" · ");
  showProgress(procedure.done, procedure.total, "done");
  showUnsaved(unsavedIds().filter((each) => each !== key), open);
  showState();
  markSeen();
  tell("bad", ...news);
  editor.mount();
}

// Unsaved work meets a server that was started again, on an edited corpus.
async function carryOver(work, procedure) {
  const draft = await post(`/api/procedures/${procedure.key}/carried`, { draft: treeOf(work.value), listed: work.listed });
  Object.assign(work, { basis: procedure.basis, listed: procedure.materials }).edit(draft);
  return "The text has changed since you began this tree. Check it, and save.";
}

function showState() {
  const { state, saved } = editor.procedure;
  const button = (label, action) => element("button", { className: "quiet", onclick: () => exclusively(action) }, label);
  const takingBack = work.isUnsaved ? button("Discard them", () => (discard(work.id), open(work.id))) : saved && button("Unconfirm", withdraw);
  $("origin").replaceChildren(...[origin(editor.procedure), takingBack].filter(Boolean));
  $("origin").className = work.isUnsaved ? "unsaved" : state;
  $("save").firstChild.textContent = state === "done" || work.start.source === "nothing" ? "Save" : "Confirm";
}

function origin({ state, saved, materials }) {
  if (state === "stale") {
    const names = work.value.materials;
    const renamed = materials.flatMap((name, index) => (names[index] === name ? [] : [`“${name}” is “${names[index]}”`]));
    return `The text has changed since ${saved.by} drew its tree. Check it, and save.${renamed.length ? ` In the tree, ${renamed.join(", ")}.` : ""}`;
  }
  if (work.isUnsaved) return "You have unsaved changes.";
  if (saved) return `Saved by ${saved.by}, ${when(saved)}.`;
  if (state === "done") return "A person's tree, from the corpus's file.";
  if (work.start.source === "nothing") return "";
  const from = { corpus: "the corpus's file", rules: "rules" }[work.start.source] ?? `a model, ${Math.round(100 * work.confidence)}% sure`;
  return `Suggested by ${from}. It counts as yours once you confirm it.`;
}

async function advance(...news) {
  const after = editor?.procedure.key ?? "";
  const { key } = await get("/api/next", { after });
  await open(key ?? (after || (await get("/api/procedures"))[0].key));
  if (!key) news.push(unsavedIds().length ? "Every procedure has a person's tree, but some of your changes are unsaved." : "Every procedure has a person's tree.");
  else if (key === after) news.push("This is the last one left.");
  if (news.length) tell("good", ...news);
}

async function save(revision) {
  const { key, id, title } = editor.procedure;
  const send = (draft, revision) => post(`/api/procedures/${key}`, { person, basis: work.basis, start: work.start, revision, draft });
  try {
    await work.save(send, () => fetchProcedure(key).then(freshOf), revision);
  } catch (error) {
    if (error.status === 412) return open(key).then(() => (guardSuggestion(), tell("bad", "Not saved.", error.message)));
    if (error instanceof Conflict) return settle(error);
    throw (showState(), error);
  }
  Object.assign(editor.procedure, { state: "done", saved: { by: person, at: new Date() } });
  showState();
  const saved = `Saved ${title ?? id}.`;
  await advance(saved).catch((error) => Promise.reject((error.reasons?.unshift(saved), error)));
  markMovedOn();
}

async function withdraw() {
  const { key } = editor.procedure;
  const drawn = work.value;
  await post(`/api/procedures/${key}/withdrawal`, { person, revision: work.revision });
  await open(key);
  work.edit(drawn);
  showState();
  editor.mount();
  tell("good", "This tree no longer counts. Save it to confirm it again.");
}

async function settle({ message, theirs }) {
  const { key } = editor.procedure;
  const option = (label, action) => element("button", { onclick: () => (dialog.close(), exclusively(action)) }, label);
  const version = async (caption, tree) => element("figure", {}, element("figcaption", {}, caption), await drawing(key, tree));
  const versions = [
    await version(theirs.saved ? `Theirs, by ${theirs.saved.by}, ${when(theirs.saved)}` : "As it now stands", theirs.value),
    await version("Yours", treeOf(work.value)),
  ];
  const dialog = showDialog(
    element("h2", {}, "Not saved"),
    element("p", {}, `${message} If you save yours, theirs stays in the history.`),
    // The first button has the focus, so a second Enter must lose nothing.
    element(
      "div",
      { className: "actions" },
      option("Not yet", () => {}),
      option("Drop mine, show theirs", () => (discard(key), open(key))),
      option("Save mine", () => save(theirs.revision)),
    ),
    element("div", { className: "versions" }, ...versions),
  );
  dialog.className = "wide";
  showState();
}

const guardSuggestion = () => !work.isUnsaved && work.start.source !== "nothing" && !editor.procedure.saved && markMovedOn();

function find() {
  const input = element("input", { type: "search", placeholder: "Title or id", ariaLabel: "Title or id" });
  const [list, note] = [element("div", { className: "matches" }), element("p", { className: "soft", role: "status" })];
  const dialog = showDialog(element("h2", {}, "Find a procedure"), input, note, list);
  const match = ({ key, id, title, state }) => {
    const badge = unsavedIds().includes(key) ? "unsaved" : STATES[state];
    return element(
      "button",
      { onclick: () => (dialog.close(), exclusively(() => open(key).then(guardSuggestion))) },
      element("span", { dir: "auto" }, title ?? id),
      badge && element("small", { className: badge === "done" ? "badge good" : "badge" }, badge),
    );
  };
  let listed;
  const search = async (words) => {
    let [matches, said] = [[], ""];
    try {
      matches = await get("/api/procedures", { words, most: MATCHES + 1 });
      said = matches.length > MATCHES ? `These are the first ${MATCHES} matches. Type more to find the others.` : matches.length ? "" : "Nothing found.";
    } catch (error) {
      said = error.message;
    }
    if (words !== input.value) return;
    list.replaceChildren(...matches.slice(0, MATCHES).map(match));
    note.textContent = said;
  };
  input.oninput = () => (listed = search(input.value));
  input.oninput();
  dialog.onkeydown = (event) => {
    if (event.isComposing) return;
    const stops = [input, ...list.children];
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) stops[stops.indexOf(event.target) + move]?.focus();
    else if (event.key === "Enter" && event.target === input) listed.then(() => list.firstElementChild?.click());
    else return;
    event.preventDefault();
  };
}

async function back() {
  if (visited.length < 2) return;
  await open(visited.at(-2));
  visited.splice(-2);
}

$("save").onclick = () => isRepeatedPress() || exclusively(() => save());
$("skip").onclick = () => exclusively(advance);
$("back").onclick = () => exclusively(back);
$("find").onclick = find;
onKey((event) => {
  const button = !isShortcut(event) && { Enter: "save", "]": "skip", "[": "back", "/": "find" }[event.key];
  return editor && (button ? $(button).onclick : editor.actionFor(event));
});
signIn("It is recorded with each tree that you save.", () =>
  location.hash ? open(location.hash.slice(1)).catch((error) => (error.status === 404 ? advance() : Promise.reject(error))) : advance(),
);
