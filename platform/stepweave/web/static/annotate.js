// Moves between procedures, and saves them.

import { inWords, treeOf } from "./draft.js";
import { Editor, drawing } from "./editor.js";
import { exclusively, isShortcut, onKey } from "./input.js";
import { $, element, get, post, saying, showDialog, showProgress, signIn, tell } from "./page.js";
import { Work, showUnsaved, unsavedIds } from "./work.js";

const STATES = { new: "", done: "done", stale: "text changed" };
const MATCHES = 50;

const visited = [];
let editor, work;

// A drawing carries its origin and the text that it is of, so that they go wherever it goes, also through Undo.
const withValue = (shown) => ({ ...shown, value: { ...shown.draft, start: shown.start, basis: shown.basis, listed: shown.materials } });
const fetchProcedure = (key) => get(`/api/procedures/${key}`).then(withValue);
const when = (saved) => new Date(saved.at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

async function open(key) {
  const procedure = await fetchProcedure(key);
  const opened = new Work(key, procedure, treeOf);
  const { value } = opened;
  const isOfOlderText = value.basis !== procedure.basis;
  if (isOfOlderText) {
    const carried = await post(`/api/procedures/${key}/carried`, { draft: treeOf(value), listed: value.listed });
    opened.edit({ ...procedure.value, ...carried, start: value.start });
  }
  [work, editor] = [opened, new Editor(opened, showState)];
  if (visited.at(-1) !== key) visited.push(key);
  history.replaceState(null, "", `#${key}`);
  $("title").textContent = $("title").title = procedure.title ?? procedure.id;
  $("about").textContent = [procedure.id, procedure.split, procedure.synthetic && "synthetic"].filter(Boolean).join(" · ");
  showUnsaved(unsavedIds().filter((each) => each !== key), (other) => open(other).catch(saying("Your changes are kept in this tab.")));
  showState();
  tell("bad", ...(isOfOlderText ? ["The text has changed since you began this tree. Check it, and save."] : []));
}

function showState() {
  const { state, saved, start, done, total } = work.stored;
  const button = (label, action) => element("button", { className: "quiet", onclick: () => exclusively(action) }, label);
  const takingBack = work.isUnsaved ? button("Discard them", discard) : saved && button("Unconfirm", withdraw);
  $("origin").replaceChildren(...[origin(work.stored), takingBack].filter(Boolean));
  $("origin").className = work.isUnsaved ? "unsaved" : state;
  $("save").firstChild.textContent = state === "done" || start.source === "nothing" ? "Save" : "Confirm";
  showProgress(done, total, "done");
}

function origin({ state, saved, materials, start, confidence }) {
  if (state === "stale") {
    const names = work.value.materials;
    const renamed = materials.flatMap((name, index) => (names[index] === name ? [] : [`“${name}” is “${names[index]}”`]));
    return `The text has changed since ${saved.by} drew its tree. Check it, and save.${renamed.length ? ` In the tree, ${renamed.join(", ")}.` : ""}`;
  }
  if (work.isUnsaved) return `You have unsaved changes.${work.value.start.source.startsWith("run ") ? " This tree began as a model's suggestion." : ""}`;
  if (saved) return `Saved by ${saved.by}, ${when(saved)}.`;
  if (state === "done") return "A person's tree, from the corpus's file.";
  if (start.source === "nothing") return "";
  const from = { corpus: "the corpus's file", rules: "rules" }[start.source] ?? `a model, ${Math.round(100 * confidence)}% sure`;
  return `Suggested by ${from}. It counts as yours once you confirm it.`;
}

async function advance(...news) {
  const after = work?.stored.key ?? "";
  const { key } = await get("/api/next", { after });
  await open(key ?? (after || (await get("/api/procedures"))[0].key));
  if (!key) news.push(unsavedIds().length ? "Every procedure has a person's tree, but some of your changes are unsaved." : "Every procedure has a person's tree.");
  else if (key === after) news.push("This is the last one left.");
  if (news.length) tell("good", ...news);
}

function store(route, body, revision) {
  const send = (revision) => post(`/api/procedures/${work.stored.key}${route}`, { ...body, revision }).then(withValue);
  return work.save(send, () => fetchProcedure(work.stored.key), revision).finally(showState);
}

async function save(revision) {
  const [{ key, id, title }, { basis, start }] = [work.stored, work.value];
  try {
    await store("", { basis, start, draft: treeOf(work.value) }, revision).catch(saying("Not saved."));
  } catch (error) {
    if (error.status === 409) return settle(error.reasons.at(-1));
    if (error.status === 412) return open(key).then(() => tell("bad", ...error.reasons));
    throw error;
  }
  const saved = `Saved ${title ?? id}.`;
  await advance(saved).catch(saying(saved));
}

async function withdraw() {
  try {
    await store("/withdrawal").catch(saying("Not unconfirmed."));
  } catch (error) {
    if (error.status === 409) await discard();
    throw error;
  }
  await open(work.stored.key);
  tell("good", "This tree no longer counts. Save it to confirm it again.");
}

// The server is asked first, so that nothing is dropped for a version that cannot be shown.
async function discard() {
  await open(work.stored.key);
  editor.edit("discard");
  tell("good", "Your changes are dropped. Undo brings them back.");
}

// A drawing cuts long names, so each version also lists in full what only it has.
async function settle(message) {
  const { key, saved, draft, revision } = work.stored;
  const option = (label, action) => element("button", { onclick: () => (dialog.close(), exclusively(action)) }, label);
  const version = async (caption, tree, other) => {
    const own = inWords(tree).filter((line, index) => line !== inWords(other)[index]);
    const list = element("ul", {}, ...own.map((line) => element("li", { dir: "auto" }, line)));
    return element("figure", {}, element("figcaption", {}, caption), list, await drawing(key, tree));
  };
  const mine = treeOf(work.value);
  const versions = [await version(saved ? `Theirs, by ${saved.by}, ${when(saved)}` : "As it now stands", draft, mine), await version("Yours", mine, draft)];
  const dialog = showDialog(
    element("h2", {}, "Not saved"),
    element("p", {}, `${message} If you save yours, theirs stays in the history.`),
    element("div", { className: "actions" }, option("Not yet", () => {}), option("Drop mine, show theirs", discard), option("Save mine", () => save(revision))),
    element("div", { className: "versions" }, ...versions),
  );
  dialog.className = "wide";
}

function find() {
  const input = element("input", { type: "search", placeholder: "Title or id", ariaLabel: "Title or id" });
  const [list, note] = [element("div", { className: "matches" }), element("p", { className: "soft", role: "status" })];
  const dialog = showDialog(element("h2", {}, "Find a procedure"), input, note, list);
  const match = ({ key, id, title, state }) => {
    const badge = unsavedIds().includes(key) ? "unsaved" : STATES[state];
    return element(
      "button",
      { onclick: () => (dialog.close(), exclusively(() => open(key))) },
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
    else if (event.key === "Enter" && event.target === input) listed.then(() => dialog.open && list.firstElementChild?.click());
    else return;
    event.preventDefault();
  };
}

async function back() {
  if (visited.length < 2) return;
  await open(visited.at(-2));
  visited.splice(-2);
}

$("save").onclick = () => work && exclusively(save, "Saving…");
$("skip").onclick = () => exclusively(advance);
$("back").onclick = () => exclusively(back);
$("find").onclick = find;
onKey((event) => {
  const button = !isShortcut(event) && { Enter: "save", "]": "skip", "[": "back", "/": "find" }[event.key];
  return editor && (button ? $(button).onclick : editor.actionFor(event));
});
const begin = () => (location.hash ? open(location.hash.slice(1)).catch((error) => (error.status === 404 ? advance() : Promise.reject(error))) : advance());
signIn("It is recorded with each tree that you save.", () => exclusively(begin));
