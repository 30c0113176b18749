// A tree in the making. Every change can be undone, and none can make a cycle: products only go forward.

export class Draft {
  #past = [];
  #future = [];

  constructor(value) {
    this.value = this.first = value;
  }

  get isChanged() {
    return JSON.stringify(this.value) !== JSON.stringify(this.first);
  }

  get kept() {
    return [...this.value.step_links.keys()].filter((step) => !this.value.removed.includes(step));
  }

  // Each material, and the product of each kept step but the last, with the step that takes it.
  get inputs() {
    const { materials, material_links, step_links } = this.value;
    const products = this.kept.slice(0, -1).map((index) => ({ links: "step_links", index, name: `Step ${index + 1}` }));
    return [
      ...products.map((each) => ({ ...each, taker: step_links[each.index] })),
      ...materials.map((name, index) => ({ links: "material_links", index, name, taker: material_links[index] })),
    ];
  }

  canTake(step, input) {
    return !this.value.removed.includes(step) && (input.links === "material_links" || input.index < step);
  }

  toggle(step, input) {
    if (!this.canTake(step, input)) return;
    this.#change((next) => (next[input.links][input.index] = input.taker === step ? null : step));
  }

  rename(index, name) {
    this.#change((next) => (next.materials[index] = name));
  }

  toggleRemoved(step) {
    if (this.value.removed.includes(step)) {
      this.#change((next) => (next.removed = next.removed.filter((each) => each !== step)));
    } else if (this.kept.length > 1) {
      this.#change((next) => {
        // What the step took goes on to where its product went.
        const heir = next.step_links[step];
        next.step_links[step] = null;
        for (const links of ["material_links", "step_links"]) {
          next[links] = next[links].map((taker) => (taker === step ? heir : taker));
        }
        next.removed = [...next.removed, step].sort((a, b) => a - b);
      });
    }
  }

  // Gives each unused product to the step after it.
  chain() {
    const kept = this.kept;
    this.#change((next) => kept.slice(1).forEach((step, place) => (next.step_links[kept[place]] ??= step)));
  }

  clear() {
    this.#change((next) => [next.material_links, next.step_links].forEach((links) => links.fill(null)));
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.value);
    this.value = from.pop();
  }

  #change(edit) {
    const next = structuredClone(this.value);
    edit(next);
    if (JSON.stringify(next) === JSON.stringify(this.value)) return;
    this.#future = [next];
    this.redo();
  }
}
