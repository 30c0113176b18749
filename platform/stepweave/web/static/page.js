// What both pages share. Text only ever enters the page as text nodes, so it cannot become markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export class Refusal extends Error {
  constructor(status, reasons) {
    super(reasons.join(" "));
    Object.assign(this, { status, reasons });
  }
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams({ ...query, person })}`);

export const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Refusal(0, ["The server does not answer. Keep this page open, and try again once the server is back."]);
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(response.status, answer.reasons ?? [`The server failed (${response.status}).`]);
  return answer;
}

export function tell(kind, ...lines) {
  $("message").className = kind;
  $("message").replaceChildren(...lines.map((line) => element("p", {}, line)));
}

export function showProgress(done, total, noun) {
  Object.assign($("progress"), { max: total, value: done });
  $("count").textContent = `${done.toLocaleString("en")} of ${total.toLocaleString("en")} ${noun}`;
}

// While the page waits for the server, keys and clicks are dropped: they would act on what is about to go.
const isBusy = () => document.body.ariaBusy === "true";

export async function exclusively(work) {
  if (isBusy()) return;
  document.body.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    tell("bad", ...error.reasons);
  } finally {
    document.body.ariaBusy = "false";
  }
}

// A second Enter after typing one's name must not confirm what has only just appeared.
const DOUBLE_PRESS = 300; // ms
let namedAt = -Infinity;

// `actionFor` gives what a key does, or nothing. Enter on a button that Tab has reached still presses it.
export function onKey(actionFor) {
  document.addEventListener("keydown", (event) => {
    if (document.querySelector("dialog[open]") || event.isComposing) return;
    if (event.key === "Enter" && (event.target.closest("button") || event.timeStamp - namedAt < DOUBLE_PRESS)) return;
    const action = actionFor(event);
    if (!action) return;
    event.preventDefault();
    if (!isBusy() && (!event.repeat || event.key.startsWith("Arrow"))) action();
  });
  document.addEventListener("mousedown", (event) => {
    if (!event.target.closest("button") || event.target.closest("dialog")) return;
    event.preventDefault();
    document.activeElement.blur();
  });
  document.addEventListener("click", (event) => isBusy() && !event.target.closest("dialog") && event.stopPropagation(), true);
}

// AltGr, which some keyboards need for [ and ], arrives as Ctrl with Alt.
export const isShortcut = (event) => event.metaKey || (event.ctrlKey && !event.altKey);

export function showDialog(...children) {
  const dialog = element("dialog", {}, ...children);
  document.body.append(dialog);
  dialog.showModal();
  dialog.addEventListener("close", () => dialog.remove());
  return dialog;
}

// Resolves to what was typed, or to null after Escape.
export function ask(question, hint, value, properties = {}) {
  const input = element("input", { value, required: true, pattern: ".*\\S.*", dir: "auto", ...properties });
  const label = element("label", {}, element("h2", {}, question), element("p", { className: "soft" }, hint), input);
  const form = element("form", {}, label, element("button", { className: "primary" }, "OK"));
  const dialog = showDialog(form);
  input.select();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(null));
    form.onsubmit = (event) => {
      event.preventDefault();
      resolve(input.value.trim());
      dialog.close();
    };
  });
}

export function photo(key, step, index) {
  const missing = (text) => element("div", { className: "photo missing" }, text);
  if (!step.photo) return missing("no photo");
  const image = element("img", { className: "photo", src: `/photos/${key}/${index}`, alt: `Photo of step ${index + 1}` });
  image.onerror = () => image.replaceWith(missing("cannot be read"));
  image.onclick = () => enlarge(image);
  return image;
}

export function enlarge(image) {
  if (!image) return;
  const dialog = showDialog(element("img", { src: image.src, alt: image.alt }));
  dialog.className = "zoom";
  dialog.onclick = () => dialog.close();
}

// Each tab keeps its own name. A new tab asks, with the last one filled in, as someone else may have sat down.
export let person = sessionStorage.person ?? localStorage.person ?? "";

export async function signIn(hint, begin) {
  const askName = async () => {
    do person = (await ask("Your name", hint, person, { maxLength: 60 })) ?? person;
    while (!person);
    namedAt = performance.now();
  };
  const enter = () => {
    $("person").textContent = sessionStorage.person = localStorage.person = person;
    return exclusively(begin);
  };
  $("person").onclick = () => askName().then(enter);
  if (!sessionStorage.person) await askName();
  await enter();
}
