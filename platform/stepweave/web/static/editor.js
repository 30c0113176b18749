// One procedure on the annotate page: its steps, what they can take, and the tree so far.

import { Draft } from "./draft.js";
import { isShortcut } from "./input.js";
import { $, ask, element, enlarge, photo, post, tell } from "./page.js";

const LETTERS = "abcdefghijklmnopqrstuvwxyz";
const DIGITS = "1234567890";
const REDRAW = 1500; // ms, while the server is away

const isMaterial = (input) => input.links === "material_links";
const keyOf = (input) => (isMaterial(input) ? LETTERS : DIGITS)[input.index];

export async function drawing(key, tree) {
  const { svg } = await post(`/api/procedures/${key}/drawing`, tree);
  return new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
}

export class Editor {
  #step = 0;
  #drawn = null;
  #onEdit;

  constructor(work, onEdit) {
    [this.procedure, this.draft, this.#onEdit] = [work.stored, new Draft(work), onEdit];
    const { key, steps, language } = this.procedure;
    for (const id of ["title", "steps", "materials", "tree"]) $(id).lang = language ?? "";
    const card = (step, index) => {
      const remove = element("button", { className: "remove quiet", tabIndex: -1 });
      remove.onclick = () => this.edit("toggleRemoved", index);
      const head = element("div", { className: "head" }, element("b", {}, `Step ${index + 1}`), remove);
      const text = element("p", { className: "text", dir: "auto" }, step.text);
      const body = element("div", {}, head, text, element("div", { className: "chips" }));
      return element("li", { onclick: () => this.#select(index) }, photo(key, step, index), body);
    };
    $("steps").replaceChildren(...steps.map(card));
    $("tree").replaceChildren();
    $("tree").onclick = (event) => this.#select(Number(event.target.closest(".step")?.dataset.step ?? this.#step));
    for (const action of ["undo", "chain", "clear"]) $(action).onclick = () => this.edit(action);
    $("add").onclick = () => this.#add();
    this.#render();
    scrollTo(0, 0);
  }

  actionFor(event) {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (isShortcut(event)) return key === "z" && (() => this.edit(event.shiftKey ? "redo" : "undo"));
    const input = !event.altKey && this.draft.inputs.find((each) => keyOf(each) === key);
    if (input && isMaterial(input) && event.shiftKey) return () => this.#rename(input);
    if (input) return () => this.edit("toggle", this.#step, input);
    const remove = () => this.edit("toggleRemoved", this.#step);
    return {
      ArrowDown: () => this.#select(this.#step + 1),
      ArrowUp: () => this.#select(this.#step - 1),
      Delete: remove,
      Backspace: remove,
      ">": () => this.edit("chain"),
      "=": () => this.#add(),
      "-": () => this.edit("clear"),
      "+": () => enlarge($("steps").children[this.#step].querySelector("img")),
    }[key];
  }

  edit(action, ...details) {
    this.draft[action](...details);
    tell("");
    this.#onEdit();
    this.#render();
  }

  #select(step) {
    this.#step = Math.max(0, Math.min(step, this.procedure.steps.length - 1));
    this.#render();
    $("steps").children[this.#step].scrollIntoView({ block: "nearest" });
  }

  async #rename({ index, name }) {
    const { materials, language } = this.procedure;
    const hint = index < materials.length ? `In the corpus: ${materials[index]}` : "It was added on this page.";
    const typed = await ask("Rename the material", hint, name, { lang: language ?? "" });
    if (typed) this.edit("rename", index, typed);
  }

  async #add() {
    const typed = await ask("Add a material", "One that the steps use, and the list lacks.", "", { lang: this.procedure.language ?? "" });
    if (typed) this.edit("add", typed, this.#step);
  }

  #render() {
    const inputs = this.draft.inputs;
    const focused = document.activeElement.id;
    [...$("steps").children].forEach((card, step) => {
      const isRemoved = !this.draft.kept.includes(step);
      card.classList.toggle("removed", isRemoved);
      card.ariaCurrent = step === this.#step ? "step" : null;
      card.querySelector(".remove").textContent = isRemoved ? "Restore" : "Remove";
      const taken = inputs.filter((input) => input.taker === step).map((input) => this.#takenChip(input));
      card.querySelector(".chips").replaceChildren(...taken);
    });
    const unused = inputs.filter((input) => input.taker === null).length;
    $("asking").textContent = this.draft.kept.includes(this.#step) ? `Step ${this.#step + 1} takes` : `Step ${this.#step + 1} is removed`;
    $("unused").textContent = unused ? `${unused} unused` : "all used";
    $("unused").className = unused ? "badge" : "badge good";
    $("products").replaceChildren(...inputs.filter((input) => !isMaterial(input)).map((input) => this.#choice(input)));
    $("materials").replaceChildren(...inputs.filter(isMaterial).map((input) => this.#choice(input)));
    if (focused) $(focused)?.focus();
    this.#draw();
  }

  #takenChip(input) {
    const onclick = () => this.edit("toggle", input.taker, input);
    return element("button", { className: "taken", title: "Take out", tabIndex: -1, onclick }, input.name);
  }

  #choice(input) {
    const button = element(
      "button",
      {
        id: `${input.links}-${input.index}`,
        title: input.name,
        disabled: !this.draft.canTake(this.#step, input),
        ariaPressed: String(input.taker === this.#step),
        onclick: () => this.edit("toggle", this.#step, input),
      },
      keyOf(input) && element("kbd", {}, keyOf(input)),
      element("span", { dir: "auto" }, input.name),
      // Always there, so that no button moves as the tree grows.
      element("small", {}, input.taker === null ? "" : `→${input.taker + 1}`),
    );
    const rename = { id: `rename-${input.index}`, className: "rename", title: `Rename ${input.name}` };
    const pencil = isMaterial(input) && element("button", { ...rename, onclick: () => this.#rename(input) }, "✎");
    const isAdded = isMaterial(input) && input.index >= this.procedure.materials.length;
    const drop = { className: "rename", title: `Delete ${input.name}`, onclick: () => this.edit("drop", input.index) };
    return element("span", { className: input.taker === null ? "choice unused" : "choice" }, button, pencil, isAdded && element("button", drop, "×"));
  }

  async #draw() {
    const value = this.draft.work.value;
    if (value !== this.#drawn) {
      this.#drawn = value;
      const card = $("steps").firstChild;
      const picture = await drawing(this.procedure.key, this.draft.tree).catch((error) => {
        const again = () => card.isConnected && value === this.#drawn && ((this.#drawn = null), this.#draw());
        if (!error.status) setTimeout(again, REDRAW);
        return element("p", { className: "bad" }, `The tree cannot be drawn. ${error.message}`);
      });
      if (value !== this.#drawn || !card.isConnected) return;
      $("tree").replaceChildren(picture);
    }
    for (const node of $("tree").querySelectorAll(".step")) {
      node.classList.toggle("current", Number(node.dataset.step) === this.#step);
    }
  }
}
