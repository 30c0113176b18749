// Shows one pair at a time. The server alone knows which model is on which side.

import { exclusively, isShortcut, onKey } from "./input.js";
import { $, element, get, person, photo, post, saying, showProgress, signIn, tell } from "./page.js";
import { Work, showUnsaved, unsavedIds } from "./work.js";

const SIDES = { a: "A", tie: "Tie", b: "B" };

let round, pair, work;
let position = 0; // in round.pairs; one past the end once all are judged
let asking = 0; // the criterion that the keys answer

const idOf = (key) => `${person.toLowerCase()}/${key}`;
const withValue = (shown) => ({ ...shown, value: shown.choices });
const unsavedPlaces = ({ pairs }) => [...pairs.keys()].filter((place) => unsavedIds().includes(idOf(pairs[place].key)));
const unanswered = () => round.criteria.findIndex((each) => !work?.value[each.key]);

// Judged pairs come first. A judge may move among them and to the next one, and no further.
const frontier = ({ pairs }) => pairs.filter((each) => each.done).length;

function resume() {
  // Another judge has other sides, so the last one's pair must go even if the server is away.
  pair = work = round = null;
  $("pair").hidden = $("questions").hidden = $("save").hidden = $("thanks").hidden = $("origin").hidden = true;
  return open((now) => unsavedPlaces(now)[0] ?? frontier(now));
}

// `placeIn` gives the place, from the round as the server has it now.
async function open(placeIn) {
  const now = await get("/api/pairs");
  const place = placeIn(now);
  const key = now.pairs[place]?.key;
  pair = key && withValue(await get(`/api/pairs/${key}`));
  [round, position, work] = [now, place, pair && new Work(idOf(key), pair)];
  const others = unsavedPlaces(round).filter((each) => each !== position);
  showUnsaved(others, (other) => open(() => other));
  $("closing").textContent = others.length
    ? `You have judged every pair, but your changes to pair ${others.map((each) => each + 1).join(", ")} are not saved.`
    : "You have judged every pair, and your answers are saved. You can close this page.";
  showProgress(frontier(round), round.pairs.length, "judged");
  $("title").textContent = pair ? `Pair ${position + 1}` : "Finished";
  $("pair").hidden = $("questions").hidden = $("save").hidden = $("origin").hidden = !pair;
  $("thanks").hidden = Boolean(pair);
  $("back").disabled = position === 0;
  $("next").disabled = position >= frontier(round);
  tell("");
  if (!pair) return;
  $("steps").lang = $("materials").lang = pair.language ?? "";
  $("materials").replaceChildren(...pair.materials.map((name) => element("span", { className: "material", dir: "auto" }, name)));
  $("steps").replaceChildren(...pair.steps.map(row));
  askAbout(unanswered());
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
  $("origin").textContent = work.isUnsaved ? "These answers are not saved yet." : work.stored.revision ? "These answers are saved." : "";
  $("origin").className = work.isUnsaved ? "unsaved" : "done";
  if (focused) $(focused)?.focus();
}

function choose(index, side) {
  if (!round.criteria[index]) return;
  work.edit({ ...work.value, [round.criteria[index].key]: side });
  tell("");
  askAbout(round.criteria.length > 1 ? index + 1 : index);
}

function askAbout(index) {
  asking = Math.max(0, index);
  render();
  $("questions").children[asking]?.scrollIntoView({ block: "nearest" });
}

async function save() {
  const url = `/api/pairs/${pair.key}`;
  const send = (revision) => post(url, { revision, choices: work.value }).then(withValue);
  try {
    await work.save(send, () => get(url).then(withValue)).catch(saying("Not saved.")).finally(render);
  } catch (error) {
    if (error.status !== 409) throw error;
    work.discard();
    await open((now) => now.pairs.findIndex((each) => each.key === pair.key));
    return tell("bad", ...error.reasons, "That answer is shown.");
  }
  const saved = `Saved pair ${position + 1}.`;
  await open(frontier).catch(saying(saved));
  tell("good", saved);
}

$("save").onclick = () => {
  if (unanswered() < 0) return exclusively(save, "Saving…");
  tell("bad", "Not saved. Answer every question.");
  askAbout(unanswered());
};
$("back").onclick = () => round && position > 0 && exclusively(() => open((now) => Math.min(position - 1, frontier(now))));
$("next").onclick = () => round && position < frontier(round) && exclusively(() => open(() => position + 1));
onKey((event) => {
  if (isShortcut(event) || !round) return;
  if (event.key === "[" || event.key === "]") return $(event.key === "[" ? "back" : "next").onclick;
  const side = !event.altKey && Object.keys(SIDES)[event.key - 1];
  if (side) return pair && (() => choose(asking, side));
  return pair && { Enter: $("save").onclick, Backspace: () => askAbout(asking - 1) }[event.key];
});
signIn("Give the same name each time, to go on where you stopped.", () => exclusively(resume));
