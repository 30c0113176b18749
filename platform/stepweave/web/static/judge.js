// Shows one pair at a time. The server alone knows which model is on which side.

import { $, element, exclusively, get, isShortcut, onKey, person, photo, post, showProgress, signIn, tell } from "./page.js";
import { Conflict, Work, discard, isRepeatedPress, markMovedOn, markSeen, showUnsaved, unsavedIds } from "./work.js";

const SIDES = { a: "A", tie: "Tie", b: "B" };

let round, pair, work;
let position = 0; // in round.pairs; one past the end once all are judged
let asking = 0; // the criterion that the keys answer

const idOf = (key) => `${person.toLowerCase()}/${key}`;
const freshOf = ({ revision, choices }) => ({ revision, value: choices });
const unsavedPlaces = () => [...round.pairs.keys()].filter((place) => unsavedIds().includes(idOf(round.pairs[place].key)));

// The first pair that is not judged. A judge may move among those before it, and no further.
function frontier() {
  const waiting = round.pairs.findIndex((each) => !each.done);
  return waiting < 0 ? round.pairs.length : waiting;
}

async function resume() {
  // Another judge has other sides, so the last one's pair must go even if the server is away.
  pair = work = round = null;
  $("pair").hidden = $("questions").hidden = $("save").hidden = true;
  round = await get("/api/pairs");
  await open(unsavedPlaces()[0] ?? frontier());
}

async function open(place) {
  const key = round.pairs[place]?.key;
  pair = key && (await get(`/api/pairs/${key}`));
  work = pair && new Work(idOf(key), freshOf(pair));
  const unanswered = round.criteria.findIndex((each) => !work?.value[each.key]);
  [position, asking] = [place, Math.max(0, unanswered)];
  const others = unsavedPlaces().filter((each) => each !== position);
  showUnsaved(others, open);
  $("closing").textContent = others.length
    ? `You have judged every pair, but your changes to pair ${others.map((each) => each + 1).join(", ")} are not saved.`
    : "You have judged every pair, and your answers are saved. You can close this page.";
  showProgress(round.pairs.filter((each) => each.done).length, round.pairs.length, "judged");
  $("title").textContent = pair ? `Pair ${position + 1}` : "Finished";
  $("pair").hidden = $("questions").hidden = $("save").hidden = !pair;
  $("thanks").hidden = Boolean(pair);
  $("back").disabled = position === 0;
  $("next").disabled = position >= frontier();
  $("origin").textContent = "";
  markSeen();
  tell("");
  if (!pair) return;
  $("steps").lang = $("materials").lang = pair.language ?? "";
  $("materials").replaceChildren(...pair.materials.map((name) => element("span", { className: "material", dir: "auto" }, name)));
  $("steps").replaceChildren(...pair.steps.map(row));
  render();
  scrollTo(0, 0);
}

function row(step, index) {
  const text = (side) => element("p", { className: `text ${side}`, dir: "auto" }, step[side]);
  const figure = element("div", { className: "numbered" }, photo(pair.key, step, index), element("b", {}, `${index + 1}`));
  return element("li", {}, text("a"), figure, text("b"));
}

function render() {
  const focused = document.activeElement.id;
  const question = ({ key, name, question }, index) => {
    const option = ([side, label], place) =>
      element(
        "button",
        { id: `${key}-${side}`, className: side, ariaPressed: String(work.value[key] === side), onclick: () => choose(index, side) },
        element("kbd", {}, `${place + 1}`),
        label,
      );
    return element(
      "section",
      { role: "group", ariaLabel: name, ariaCurrent: index === asking ? "step" : null },
      element("h2", {}, name),
      element("p", { className: "soft" }, question),
      element("div", { className: "actions" }, ...Object.entries(SIDES).map(option)),
    );
  };
  $("questions").replaceChildren(...round.criteria.map(question));
  $("origin").textContent = work.isUnsaved ? "These answers are not saved yet." : work.revision ? "These answers are saved." : "";
  $("origin").className = work.isUnsaved ? "unsaved" : "done";
  if (focused) $(focused)?.focus();
}

function choose(index, side) {
  if (!round.criteria[index]) return;
  work.edit({ ...work.value, [round.criteria[index].key]: side });
  markSeen();
  tell("");
  askAbout(round.criteria.length > 1 ? index + 1 : index);
}

function askAbout(index) {
  asking = Math.max(0, index);
  render();
}

async function save() {
  const url = `/api/pairs/${pair.key}`;
  try {
    await work.save((choices, revision) => post(url, { person, revision, choices }), () => get(url).then(freshOf));
  } catch (error) {
    if (!(error instanceof Conflict)) throw error;
    discard(work.id);
    round.pairs[position].done = true;
    await open(position);
    return tell("bad", "Not saved.", error.message);
  }
  const saved = `Saved pair ${position + 1}.`;
  render();
  try {
    round = await get("/api/pairs");
    await open(frontier());
  } catch (error) {
    throw (error.reasons?.unshift(saved), error);
  }
  markMovedOn();
  tell("good", saved);
}

$("save").onclick = () => isRepeatedPress() || exclusively(save);
$("back").onclick = () => exclusively(() => round && position > 0 && open(position - 1));
$("next").onclick = () => exclusively(() => round && position < frontier() && open(position + 1));
onKey((event) => {
  if (isShortcut(event) || !round) return;
  if (event.key === "[" || event.key === "]") return $(event.key === "[" ? "back" : "next").onclick;
  const side = !event.altKey && Object.keys(SIDES)[event.key - 1];
  if (side) return pair && (() => choose(asking, side));
  return pair && { Enter: $("save").onclick, Backspace: () => askAbout(asking - 1) }[event.key];
});
signIn("Give the same name each time, to go on where you stopped.", resume);
