// One procedure on the annotate page: its steps, what they can take, and the tree so far.

import { Draft } from "./draft.js";
import { $, ask, element, enlarge, isShortcut, photo, post, tell } from "./page.js";

const LETTERS = "abcdefghijklmnopqrstuvwxyz";
const DIGITS = "1234567890";

const isMaterial = (input) => input.links === "material_links";
const keyOf = (input) => (isMaterial(input) ? LETTERS : DIGITS)[input.index];

export class Editor {
  #step = 0;
  #drawn = null;

  constructor(procedure) {
    this.procedure = procedure;
    this.draft = new Draft(procedure.draft);
  }

  mount() {
    const { key, steps, language } = this.procedure;
    for (const id of ["title", "steps", "materials", "tree"]) $(id).lang = language ?? "";
    const card = (step, index) => {
      const remove = element("button", { className: "remove quiet", tabIndex: -1 });
      remove.onclick = () => this.#edit("toggleRemoved", index);
      const head = element("div", { className: "head" }, element("b", {}, `Step ${index + 1}`), remove);
      const text = element("p", { className: "text", dir: "auto" }, step.text);
      const body = element("div", {}, head, text, element("div", { className: "chips" }));
      return element("li", { onclick: () => this.#select(index) }, photo(key, step, index), body);
    };
    $("steps").replaceChildren(...steps.map(card));
    $("tree").replaceChildren();
    $("tree").onclick = (event) => this.#select(Number(event.target.closest(".step")?.dataset.step ?? this.#step));
    for (const action of ["undo", "chain", "clear"]) $(action).onclick = () => this.#edit(action);
    this.#drawn = null;
    this.#render();
    scrollTo(0, 0);
  }

  actionFor(event) {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (isShortcut(event)) return key === "z" && (() => this.#edit(event.shiftKey ? "redo" : "undo"));
    const input = !event.altKey && this.draft.inputs.find((each) => keyOf(each) === key);
    if (input && isMaterial(input) && event.shiftKey) return () => this.#rename(input);
    if (input) return () => this.#edit("toggle", this.#step, input);
    const remove = () => this.#edit("toggleRemoved", this.#step);
    return {
      ArrowDown: () => this.#select(this.#step + 1),
      ArrowUp: () => this.#select(this.#step - 1),
      Delete: remove,
      Backspace: remove,
      ">": () => this.#edit("chain"),
      "-": () => this.#edit("clear"),
      "+": () => enlarge($("steps").children[this.#step].querySelector("img")),
    }[key];
  }

  #edit(action, ...details) {
    this.draft[action](...details);
    tell("");
    this.#render();
  }

  #select(step) {
    this.#step = Math.max(0, Math.min(step, this.procedure.steps.length - 1));
    this.#render();
    $("steps").children[this.#step].scrollIntoView({ block: "nearest" });
  }

  async #rename({ index, name }) {
    const { materials, language } = this.procedure;
    const typed = await ask("Rename the material", `In the corpus: ${materials[index]}`, name, { lang: language ?? "" });
    if (typed) this.#edit("rename", index, typed);
  }

  #render() {
    const inputs = this.draft.inputs;
    const focused = document.activeElement.id;
    [...$("steps").children].forEach((card, step) => {
      const isRemoved = this.draft.value.removed.includes(step);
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
    const onclick = () => this.#edit("toggle", input.taker, input);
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
        onclick: () => this.#edit("toggle", this.#step, input),
      },
      keyOf(input) && element("kbd", {}, keyOf(input)),
      element("span", { dir: "auto" }, input.name),
      // Always there, so that no button moves as the tree grows.
      element("small", {}, input.taker === null ? "" : `→${input.taker + 1}`),
    );
    const rename = { id: `rename-${input.index}`, className: "rename", title: `Rename ${input.name}` };
    const pencil = isMaterial(input) && element("button", { ...rename, onclick: () => this.#rename(input) }, "✎");
    return element("span", { className: input.taker === null ? "choice unused" : "choice" }, button, pencil);
  }

  async #draw() {
    const value = this.draft.value;
    if (value !== this.#drawn) {
      this.#drawn = value;
      const card = $("steps").firstChild;
      const answer = await post(`/api/procedures/${this.procedure.key}/drawing`, value).catch((error) => tell("bad", error.message));
      if (!answer || value !== this.#drawn || !card.isConnected) return;
      $("tree").replaceChildren(new DOMParser().parseFromString(answer.svg, "image/svg+xml").documentElement);
    }
    for (const node of $("tree").querySelectorAll(".step")) {
      node.classList.toggle("current", Number(node.dataset.step) === this.#step);
    }
  }
}
