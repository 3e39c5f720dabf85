// Keeps a page's content fresh, without taking the keyboard's focus or a selection away.

const PERIOD_MS = 2000;
const PATIENCE_MS = 10000;

/**
 * What tells a link or a button from the others, across refreshes.
 * @param {Element} control
 * @returns {string | null | undefined}
 */
function identity(control) {
  return control.getAttribute("href") ?? control.closest("form")?.getAttribute("action");
}

/**
 * @param {Element} content
 * @param {string | null | undefined} wanted
 * @returns {HTMLElement[]}
 */
function controls(content, wanted) {
  const all = /** @type {NodeListOf<HTMLElement>} */ (content.querySelectorAll("a, button"));
  return [...all].filter((control) => identity(control) === wanted);
}

/**
 * @param {Element} content
 * @param {Element} fresh
 * @returns {void}
 */
function replace(content, fresh) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const wanted = identity(focused);
  const nth = controls(content, wanted).indexOf(focused);
  content.replaceChildren(...fresh.childNodes);
  controls(content, wanted)[nth]?.focus({ preventScroll: true });
}

/**
 * Replacing a button between its press and its release would lose the click.
 * @param {Element} content
 * @returns {boolean}
 */
function isInUse(content) {
  return content.matches(":active") || document.getSelection()?.type === "Range";
}

/**
 * @param {Element} content
 * @returns {Promise<void>}
 */
async function refresh(content) {
  const response = await fetch(location.origin + location.pathname + location.search, {
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("content");
  if (!response.ok || !fresh) throw new Error(`status ${response.status}`);
  if (!isInUse(content)) replace(content, fresh);
}

const content = /** @type {HTMLElement} */ (document.getElementById("content"));
const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
const live = /** @type {HTMLInputElement} */ (document.getElementById("live"));

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  if (live.checked && !document.hidden) {
    stale.hidden = await refresh(content).then(
      () => true,
      () => false,
    );
  }
}

export {};
