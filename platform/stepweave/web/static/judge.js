// Shows one pair at a time. The server alone knows which model is on which side.

import { $, element, exclusively, get, isShortcut, onKey, person, photo, post, showProgress, signIn, tell } from "./page.js";

const SIDES = { a: "A", tie: "Tie", b: "B" };

let round, pair;
let position = 0; // in round.pairs; one past the end once all are judged
let asking = 0; // the criterion that the keys answer

async function resume() {
  round = await get("/api/pairs");
  const waiting = round.pairs.findIndex((each) => !each.done);
  await open(waiting < 0 ? round.pairs.length : waiting);
}

async function open(place) {
  const key = round.pairs[place]?.key;
  pair = key && (await get(`/api/pairs/${key}`));
  [position, asking] = [place, 0];
  showProgress(round.pairs.filter((each) => each.done).length, round.pairs.length, "judged");
  $("title").textContent = pair ? `Pair ${position + 1}` : "Finished";
  $("pair").hidden = $("questions").hidden = $("save").hidden = !pair;
  $("thanks").hidden = Boolean(pair);
  $("back").disabled = position === 0;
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
        { id: `${key}-${side}`, className: side, ariaPressed: String(pair.choices[key] === side), onclick: () => choose(index, side) },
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
  if (focused) $(focused)?.focus();
}

function choose(index, side) {
  if (!round.criteria[index]) return;
  pair.choices[round.criteria[index].key] = side;
  tell("");
  askAbout(round.criteria.length > 1 ? index + 1 : index);
}

function askAbout(index) {
  asking = Math.max(0, index);
  render();
}

async function save() {
  try {
    await post(`/api/pairs/${pair.key}`, { person, revision: pair.revision, choices: pair.choices });
  } catch (error) {
    if (error.status === 409) await open(position);
    error.reasons?.unshift("Not saved.");
    throw error;
  }
  const saved = `Saved pair ${position + 1}.`;
  await resume();
  tell("good", saved);
}

$("save").onclick = () => exclusively(save);
$("back").onclick = () => exclusively(() => position > 0 && open(position - 1));
onKey((event) => {
  if (isShortcut(event) || !round) return;
  if (event.key === "[") return $("back").onclick;
  const side = !event.altKey && Object.keys(SIDES)[event.key - 1];
  if (side) return pair && (() => choose(asking, side));
  return pair && { Enter: $("save").onclick, Backspace: () => askAbout(asking - 1) }[event.key];
});
signIn("Give the same name each time, to go on where you stopped.", resume);
