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

const PATIENCE = 60_000; // ms
export let subject = ""; // the corpus or the round, as the server first named it

export const get = (path, query) => request(path, query);

export const post = (path, body) =>
  request(path, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ person, ...body }) });

async function request(path, query, options) {
  const url = `${path}?${new URLSearchParams({ ...query, person, subject })}`;
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response && !response.ok) throw new Refusal(response.status, answer?.reasons ?? [`The server failed (${response.status}).`]);
  if (!answer) throw new Refusal(0, ["The server does not answer. Keep this page open, and try again once the server is back."]);
  subject ||= response.headers.get("Subject");
  return answer;
}

// For `catch`: puts a line before the reasons.
export const saying = (line) => (error) => Promise.reject((error.reasons?.unshift(line), error));

export function tell(kind, ...lines) {
  $("message").className = kind;
  $("message").replaceChildren(...lines.map((line) => element("p", {}, line)));
}

export function showProgress(done, total, noun) {
  Object.assign($("progress"), { max: total, value: done });
  $("count").textContent = `${done.toLocaleString("en")} of ${total.toLocaleString("en")} ${noun}`;
}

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
  };
  const enter = () => {
    $("person").textContent = sessionStorage.person = localStorage.person = person;
    return begin();
  };
  $("person").onclick = () => askName().then(enter);
  if (!sessionStorage.person) await askName();
  await enter();
}
