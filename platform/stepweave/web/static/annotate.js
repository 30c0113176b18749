// Moves between procedures, and saves them.

import { Editor } from "./editor.js";
import { $, element, exclusively, get, isShortcut, onKey, person, post, showDialog, showProgress, signIn, tell } from "./page.js";

const STATES = { new: "", done: "done", stale: "text changed" };

const unsaved = new Map(); // editors by key, so that a skip loses no work
const visited = [];
let editor = null;

async function open(key) {
  const procedure = await get(`/api/procedures/${key}`);
  if (editor?.draft.isChanged) unsaved.set(editor.procedure.key, editor);
  editor = unsaved.get(key) ?? new Editor(procedure);
  unsaved.delete(key);
  if (visited.at(-1) !== key) visited.push(key);
  history.replaceState(null, "", `#${key}`);
  $("title").textContent = $("title").title = procedure.title ?? procedure.id;
  $("about").textContent = [procedure.id, procedure.split, procedure.synthetic && "synthetic"].filter(Boolean).join(" · ");
  $("origin").textContent = origin(editor.procedure);
  $("origin").className = procedure.state;
  $("save").firstChild.textContent = procedure.state === "done" || procedure.source === "nothing" ? "Save" : "Confirm";
  showProgress(procedure.done, procedure.total, "done");
  tell("");
  editor.mount();
}

function origin({ state, saved, source, confidence }) {
  if (state === "stale") return `The text has changed since ${saved.by} drew its tree. Check it, and save.`;
  if (saved) return `Saved by ${saved.by}, ${new Date(saved.at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}.`;
  if (state === "done") return "A person's tree, from the corpus's file.";
  if (source === "nothing") return "";
  const from = { corpus: "the corpus's file", rules: "rules" }[source] ?? `a model, ${Math.round(100 * confidence)}% sure`;
  return `Suggested by ${from}. It counts as yours once you confirm it.`;
}

async function advance(...news) {
  const after = editor?.procedure.key ?? visited.at(-1) ?? "";
  const { key } = await get("/api/next", { after });
  await open(key ?? (after || (await get("/api/procedures"))[0].key));
  if (!key) news.push("Every procedure has a person's tree.");
  else if (key === after) news.push("This is the last one left.");
  tell("good", ...news);
}

async function save(revision = editor.procedure.revision) {
  const { key, id, title, basis } = editor.procedure;
  try {
    const answer = await post(`/api/procedures/${key}`, { person, basis, revision, draft: editor.draft.value });
    editor.procedure.revision = answer.revision;
  } catch (error) {
    if (error.status === 409) return settle(error.message);
    error.reasons?.unshift("Not saved.");
    throw error;
  }
  editor.draft.first = editor.draft.value;
  await advance(`Saved ${title ?? id}.`);
}

async function settle(conflict) {
  const { key } = editor.procedure;
  const { revision } = await get(`/api/procedures/${key}`);
  const option = (label, work) => element("button", { onclick: () => (dialog.close(), exclusively(work)) }, label);
  const showTheirs = () => ((editor = null), open(key));
  const dialog = showDialog(
    element("h2", {}, "Not saved"),
    element("p", {}, `${conflict} If you save yours, theirs stays in the history.`),
    // The first button has the focus, so a second Enter must lose nothing.
    element("div", { className: "actions" }, option("Not yet", () => {}), option("Drop mine, show theirs", showTheirs), option("Save mine", () => save(revision))),
  );
}

function find() {
  const input = element("input", { type: "search", placeholder: "Title or id", ariaLabel: "Title or id" });
  const list = element("div", { className: "matches" });
  const dialog = showDialog(element("h2", {}, "Find a procedure"), input, list);
  const match = ({ key, id, title, state }) =>
    element(
      "button",
      { onclick: () => (dialog.close(), exclusively(() => open(key))) },
      element("span", { dir: "auto" }, title ?? id),
      STATES[state] && element("small", { className: state === "done" ? "badge good" : "badge" }, STATES[state]),
    );
  let listed;
  const search = async (words) => {
    const matches = await get("/api/procedures", { words }).catch(() => []);
    if (words === input.value) list.replaceChildren(...(matches.length ? matches.map(match) : ["Nothing found."]));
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

$("save").onclick = () => exclusively(save);
$("skip").onclick = () => exclusively(advance);
$("back").onclick = () => exclusively(back);
$("find").onclick = find;
onKey((event) => {
  const button = !isShortcut(event) && { Enter: "save", "]": "skip", "[": "back", "/": "find" }[event.key];
  return editor && (button ? $(button).onclick : editor.actionFor(event));
});
addEventListener("beforeunload", (event) => (unsaved.size || editor?.draft.isChanged) && event.preventDefault());
signIn("It is recorded with each tree that you save.", () => (location.hash ? open(location.hash.slice(1)).catch(() => advance()) : advance()));
