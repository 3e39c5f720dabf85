// Keeps a page's content fresh. It holds back, and says so, whenever new content would change what
// is under the pointer, move the focus, or take away a selection or typed text.

const PERIOD_MS = 2000;
const FETCH_TIMEOUT_MS = 20000;
const CONTROLS = "a, button, input, select, [tabindex='0']";

const content = /** @type {HTMLElement} */ (document.getElementById("content"));
const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
const live = /** @type {HTMLInputElement} */ (document.getElementById("live"));
const mode = /** @type {HTMLElement} */ (document.getElementById("mode"));

/** @type {{x: number, y: number} | undefined} */
let pointer;
/** Whether the last refresh was held back. */
let isHeldBack = false;

/**
 * What tells a control from the others, across refreshes. A table and a problem may link to one page.
 * @param {Element | null | undefined} control
 * @returns {string}
 */
function identity(control) {
  const target = control?.getAttribute("href") ?? control?.closest("form")?.getAttribute("action");
  return [control?.parentElement?.tagName, control?.tagName, target, control?.getAttribute("name")].join(" ");
}

/**
 * @param {string} wanted
 * @returns {HTMLElement[]}
 */
function controls(wanted) {
  const all = /** @type {NodeListOf<HTMLElement>} */ (content.querySelectorAll(CONTROLS));
  return [...all].filter((control) => identity(control) === wanted);
}

/**
 * The control and the row that the pointer is on. A row is known by its first control.
 * @returns {string}
 */
function underPointer() {
  const element = pointer && document.elementFromPoint(pointer.x, pointer.y);
  const row = element?.closest("tr, li");
  return [element?.closest(CONTROLS), row?.querySelector(CONTROLS)].map(identity).join("\n");
}

/**
 * Replacing a button between its press and its release would lose the click.
 * @returns {boolean}
 */
function isInUse() {
  const isEdited = [...content.querySelectorAll("input")].some((it) => it.value !== it.defaultValue);
  const isChosen = [...content.querySelectorAll("select")].some(
    (it) => it.selectedIndex !== Math.max(0, [...it.options].findIndex((option) => option.defaultSelected)),
  );
  const isHeld = content.querySelector(":active, input:focus, select:focus") !== null;
  return isEdited || isChosen || isHeld || document.getSelection()?.type === "Range";
}

/**
 * Puts the nodes in, and keeps how far tables and payloads are scrolled.
 * @param {Node[]} nodes
 * @returns {void}
 */
function swap(nodes) {
  const panes = () => [...content.querySelectorAll(".rows, .payload")];
  const offsets = panes().map((pane) => ({ left: pane.scrollLeft, top: pane.scrollTop }));
  content.replaceChildren(...nodes);
  for (const [at, pane] of panes().entries()) pane.scrollTo(offsets[at]);
}

/**
 * Tries the fresh content, and puts the old back if it disturbs. Nothing is painted in between.
 * @param {Element} fresh
 * @returns {boolean} Whether the fresh content is shown.
 */
function tryToShow(fresh) {
  if (fresh.innerHTML === content.innerHTML) return true;
  const [old, pointed, scrolled] = [[...content.childNodes], underPointer(), scrollY];
  const focused = /** @type {HTMLElement | null} */ (content.querySelector(":focus"));
  const nth = focused ? controls(identity(focused)).indexOf(focused) : -1;
  const top = focused?.getBoundingClientRect().top ?? 0;

  swap([...fresh.childNodes]);
  const successor = focused && controls(identity(focused))[nth];
  const drift = () => (successor ? successor.getBoundingClientRect().top - top : 0);
  scrollTo(scrollX, scrolled);
  scrollBy(0, drift());
  if (Boolean(successor) === Boolean(focused) && Math.abs(drift()) <= 1 && underPointer() === pointed) {
    successor?.focus({ preventScroll: true });
    return true;
  }
  swap(old);
  scrollTo(scrollX, scrolled);
  focused?.focus({ preventScroll: true });
  return false;
}

/** @returns {Promise<void>} */
async function refresh() {
  // The page's own address may hold a password, which `fetch` refuses.
  const response = await fetch(location.origin + location.pathname + location.search, {
    signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("content");
  const isErrorPage = document.getElementById("error") !== null;
  if (fresh && isErrorPage && response.status !== 503) return location.reload();
  if (!fresh || !(response.ok || isErrorPage)) {
    throw new Error(page.getElementById("cause")?.textContent ?? `the server answers ${response.status}`);
  }
  isHeldBack = isInUse() || !tryToShow(fresh);
  if (!isHeldBack) document.title = page.title;
}

/** @returns {void} */
function showMode() {
  const isPaused = !live.checked || isHeldBack || document.getSelection()?.type === "Range";
  mode.textContent = !stale.hidden ? "Stale" : isPaused ? "Paused" : "Live";
  mode.classList.toggle("paused", isPaused || !stale.hidden);
}

for (const type of /** @type {const} */ (["pointermove", "pointerover"])) {
  document.addEventListener(type, (event) => {
    pointer = event.pointerType === "touch" ? undefined : { x: event.clientX, y: event.clientY };
  });
}
document.documentElement.addEventListener("pointerleave", () => {
  pointer = undefined;
});
document.addEventListener("selectionchange", showMode);
live.addEventListener("change", showMode);

for (;;) {
  showMode();
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  if (!live.checked || document.hidden) continue;
  try {
    await refresh();
    stale.hidden = true;
  } catch (error) {
    const text = `This page is out of date: ${error instanceof Error ? error.message : error}`;
    // A screen reader announces each change of an alert.
    if (stale.textContent !== text) stale.textContent = text;
    stale.hidden = false;
  }
}

export {};
