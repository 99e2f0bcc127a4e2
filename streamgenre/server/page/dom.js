// Helpers that build the page. Text goes in only as text nodes, so no title can become markup.

const NOTICE_MS = 6000;
let noticeTimer;

export const byId = (id) => document.getElementById(id);
export const fromTemplate = (id) => byId(id).content.cloneNode(true);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

export function button(className, onClick, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button", onclick: onClick });
}

// Leaves equal text alone, so that a screen reader does not repeat it and a selection holds.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Makes a list show `items`, and keeps the nodes that stay, with their focus and scroll position.
export function updateList(list, items, keyOf, make, update = () => {}) {
  const keys = items.map(keyOf);
  const wanted = new Set(keys);
  const nodes = new Map();
  for (const node of [...list.children]) {
    if (wanted.has(node.dataset.key)) nodes.set(node.dataset.key, node);
    else node.remove();
  }
  let next = list.firstElementChild;
  items.forEach((item, index) => {
    const node = nodes.get(keys[index]) ?? make(item);
    nodes.delete(keys[index]);
    node.dataset.key = keys[index];
    update(node, item);
    if (node === next) next = next.nextElementSibling;
    else list.insertBefore(node, next);
  });
}

// Shows a message where it is always in view. A problem stays until it is closed.
export function notify(text, { problem = false } = {}) {
  const notice = byId("notice");
  clearTimeout(noticeTimer);
  notice.firstElementChild.textContent = text.charAt(0).toUpperCase() + text.slice(1);
  notice.classList.toggle("bad", problem);
  notice.hidden = !text;
  if (!problem) noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MS);
}

export const showProblem = (error) => notify(error.message, { problem: true });

export function showTooltip(event, ...lines) {
  const tip = byId("tooltip");
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", "", line)));
  tip.hidden = false;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const above = event.clientY - tip.offsetHeight - 16;
  tip.style.left = `${Math.max(8, Math.min(event.clientX - tip.offsetWidth / 2, room))}px`;
  tip.style.top = `${above > 0 ? above : event.clientY + 24}px`;
}

// A finger cannot hover, so what it touched stays explained until the next touch.
export function hideTooltip(event) {
  if (event?.type !== "pointerleave" || event.pointerType === "mouse") byId("tooltip").hidden = true;
}

byId("notice").lastElementChild.onclick = () => notify("");
addEventListener("pointerdown", hideTooltip);
addEventListener("scroll", hideTooltip, { passive: true });
