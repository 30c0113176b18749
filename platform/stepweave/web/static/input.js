// One press does one thing. Every key and click passes here before anything on the page hears of it.

import { $, Refusal, element, tell } from "./page.js";

const GLANCE = 1000; // ms
const NEARBY = 8; // pixels
const HINT = element("p", {}, "A repeated Enter was ignored. Pause before the next one.");
let last = { at: -Infinity, dialog: null }; // the last press that counted

const openDialog = () => document.querySelector("dialog[open]");
const isEnter = (event) => event.key === "Enter" || (event.key === " " && event.target.matches("button"));
const hasChangedThePage = () => last.isAnswered || last.dialog !== openDialog();

// While the page waits for the server, presses are dropped: they would act on what is about to go.
const isBusy = () => document.body.ariaBusy === "true";

export async function exclusively(work, waiting = "Waiting for the server…") {
  if (isBusy()) return;
  document.body.ariaBusy = "true";
  $("waiting").textContent = waiting;
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    tell("bad", ...error.reasons);
    last.hasFailed = true;
  } finally {
    document.body.ariaBusy = "false";
    Object.assign(last, { at: performance.now(), isAnswered: true });
  }
}

// Whether it was meant for what the last press has just taken off the screen.
function isEcho(event) {
  if (event.repeat) return isEnter(event) || hasChangedThePage();
  if (!hasChangedThePage() || performance.now() - last.at > GLANCE) return false;
  if (event.key) return isEnter(event) && (last.isEnter || (last.x !== undefined && !openDialog()));
  if (event.target.closest("#save") && last.isEnter && !last.dialog) return true;
  return !event.target.closest("#back, #skip, #next") && Math.hypot(event.x - last.x, event.y - last.y) < NEARBY;
}

function screen(event) {
  const isDoubleClick = event.type === "click" && event.detail > 1 && !event.target.closest("#undo");
  if (event.isComposing || (event.type === "click" && !event.detail && !isBusy())) return; // its key has passed here
  if (!(isBusy() || isDoubleClick || isEcho(event))) {
    last = { at: performance.now(), dialog: openDialog(), isEnter: isEnter(event), x: event.x, y: event.y };
    return;
  }
  event.stopPropagation();
  if (isBusy() && event.key && !isEnter(event)) return; // the browser's own keys, such as F5, still work
  event.preventDefault();
  if (last.hasFailed) return;
  last.at = performance.now(); // so that hammering on Enter confirms nothing
  if (event.key === "Enter" && !isBusy() && !openDialog()) $("message").append(HINT);
}
addEventListener("keydown", screen, true);
addEventListener("click", screen, true);

// A clicked button takes no focus, so that Enter still saves. Nor may a second click take a new dialog's.
addEventListener("mousedown", (event) => {
  const isOnButton = event.target.closest("button") && !openDialog();
  if (isOnButton || isEcho(event)) event.preventDefault();
  if (isOnButton) document.activeElement.blur();
});

// `actionFor` gives what a key does, or nothing. Enter on a button that Tab has reached still presses it.
export function onKey(actionFor) {
  addEventListener("keydown", (event) => {
    if (openDialog() || event.isComposing || (event.key === "Enter" && event.target.closest("button"))) return;
    const action = actionFor(event);
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  });
}

// AltGr, which some keyboards need for [ and ], arrives as Ctrl with Alt.
export const isShortcut = (event) => event.metaKey || (event.ctrlKey && !event.altKey);
