// A tree in the making. Every change can be undone, and none can make a cycle: products only go forward.
// Removing a step changes no link, so restoring it brings all of them back. `treeOf` reads past removed steps.

export function treeOf({ materials, material_links, step_links, removed }) {
  const taker = (step) => (removed.includes(step) ? taker(step_links[step]) : step);
  return {
    materials,
    material_links: material_links.map(taker),
    step_links: step_links.map((link, step) => (removed.includes(step) ? null : taker(link))),
    removed,
  };
}

export function inWords({ materials, material_links, step_links, removed }) {
  const link = (name, taker) => (taker === null ? `${name} is unused` : `${name} → step ${taker + 1}`);
  return [
    ...step_links.map((taker, step) => (removed.includes(step) ? `Step ${step + 1} is removed` : link(`Step ${step + 1}'s product`, taker))),
    ...materials.map((name, index) => link(`“${name}”`, material_links[index])),
  ];
}

const histories = {}; // they outlast leaving a procedure, but not a change of its text

export class Draft {
  constructor(work) {
    this.work = work;
    this.history = histories[work.name + work.value.basis] ??= { past: [], future: [] };
  }

  get tree() {
    return treeOf(this.work.value);
  }

  get kept() {
    const { step_links, removed } = this.work.value;
    return [...step_links.keys()].filter((step) => !removed.includes(step));
  }

  // Each material, and the product of each kept step but the last, with the step that takes it.
  get inputs() {
    const { materials, material_links, step_links } = this.tree;
    const products = this.kept.slice(0, -1).map((index) => ({ links: "step_links", index, name: `Step ${index + 1}` }));
    return [
      ...products.map((each) => ({ ...each, taker: step_links[each.index] })),
      ...materials.map((name, index) => ({ links: "material_links", index, name, taker: material_links[index] })),
    ];
  }

  canTake(step, input) {
    return this.kept.includes(step) && (input.links === "material_links" || input.index < step);
  }

  toggle(step, input) {
    if (!this.canTake(step, input)) return;
    this.#change((next) => (next[input.links][input.index] = input.taker === step ? null : step));
  }

  rename(index, name) {
    this.#change((next) => (next.materials[index] = name));
  }

  add(name, step) {
    this.#change((next) => (next.materials.push(name), next.material_links.push(this.kept.includes(step) ? step : null)));
  }

  drop(index) {
    this.#change((next) => [next.materials, next.material_links].forEach((list) => list.splice(index, 1)));
  }

  toggleRemoved(step) {
    if (!this.kept.includes(step)) this.#change((next) => (next.removed = next.removed.filter((each) => each !== step)));
    else if (this.kept.length > 1) this.#change((next) => (next.removed = [...next.removed, step].sort((a, b) => a - b)));
  }

  // Gives each unused product to the step after it.
  chain() {
    const [kept, { step_links }] = [this.kept, this.tree];
    const unused = kept.slice(0, -1).filter((step) => step_links[step] === null);
    this.#change((next) => unused.forEach((step) => (next.step_links[step] = kept[kept.indexOf(step) + 1])));
  }

  clear() {
    this.#change((next) => [next.material_links, next.step_links].forEach((links) => links.fill(null)));
  }

  discard() {
    this.#change((next) => Object.assign(next, this.work.stored.value));
    this.work.discard();
  }

  undo() {
    this.#travel(this.history.past, this.history.future);
  }

  redo() {
    this.#travel(this.history.future, this.history.past);
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.work.value);
    this.work.edit(from.pop());
  }

  #change(edit) {
    const next = structuredClone(this.work.value);
    edit(next);
    if (JSON.stringify(next) === JSON.stringify(this.work.value)) return;
    this.history.future = [next];
    this.redo();
  }
}
