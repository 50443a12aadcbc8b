// Every page works without this. It keeps the parts marked `data-live` current, and adds keys.
"use strict";

const EVERY = 3000; // milliseconds
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const shown = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));

function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  const scrolled = all(".scroll", part).map((each) => [each.scrollLeft, each.scrollTop]);
  part.replaceChildren(...fresh.childNodes);
  all(".scroll", part).forEach((each, n) => each.scrollTo(...(scrolled[n] ?? [0, 0])));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

// Nothing moves under a pointer that is about to press a button, nor while text is being copied.
function isInUse(part) {
  const selection = getSelection();
  const focused = document.activeElement;
  return (
    (matchMedia("(hover: hover)").matches && part.querySelector("button:hover")) ||
    (!selection.isCollapsed && selection.containsNode(part, true)) ||
    (part.contains(focused) && !focused.id)
  );
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { "X-Refresh": "1" },
    signal: AbortSignal.timeout(10 * EVERY),
  });
  if (response.redirected) return location.reload(); // the login has ended
  if (response.status >= 500) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const parts = all("[data-live]");
  if (response.ok && parts.some((part) => !page.getElementById(part.id))) return location.reload();
  if (response.ok) document.title = page.title;
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== shown.get(part.id) && !isInUse(part)) {
      shown.set(part.id, fresh.innerHTML);
      replace(part, fresh);
    }
  }
}

async function keepCurrent() {
  const lost = document.getElementById("lost");
  lost.hidden = await refresh().then(() => true, () => false);
  setTimeout(keepCurrent, document.hidden ? 10 * EVERY : EVERY);
}

// The answer to a form has that form's address, at which there is no page to fetch.
if (!document.querySelector(".alone")) setTimeout(keepCurrent, EVERY);

document.addEventListener("change", ({ target }) => {
  if (target.matches(".filters select")) target.form.requestSubmit();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input:not([type=radio], [type=checkbox]), textarea, select")) return;
  const row = target.closest("[data-row]");
  if (key === "/") {
    document.querySelector("input[type=search]")?.focus();
  } else if (key === "j" || key === "k") {
    const rows = all("[data-row]");
    rows[row ? rows.indexOf(row) + (key === "j" ? 1 : -1) : 0]?.querySelector("a").focus();
  } else if ((key === "a" || key === "u") && !event.repeat) {
    const buttons = all(`[data-key=${key}]`);
    buttons.find((each) => [row, null].includes(each.closest("[data-row]")))?.click();
  } else {
    return;
  }
  event.preventDefault();
});
