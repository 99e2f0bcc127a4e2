// Labels and their colours. The server owns the palette, so the page and the reports agree.

import { get } from "./api.js";
import { element } from "./dom.js";
import { percent } from "./format.js";

const LABELS_PER_REQUEST = 50;
const RETRY_MS = 3000;
const variables = new Map();
const unresolved = [];

export const labelOf = ({ state, genre }) => (state === "music" ? genre : state);

function variableOf(label) {
  if (!variables.has(label)) variables.set(label, `--label-${variables.size}`);
  return variables.get(label);
}

export function setColours(colours) {
  for (const [label, colour] of Object.entries(colours)) {
    document.documentElement.style.setProperty(variableOf(label), colour);
  }
}

async function resolveColours() {
  while (unresolved.length) {
    const labels = unresolved.slice(0, LABELS_PER_REQUEST);
    try {
      setColours(await get(`/colours?${new URLSearchParams(labels.map((label) => ["label", label]))}`));
    } catch {
      return setTimeout(resolveColours, RETRY_MS);
    }
    unresolved.splice(0, labels.length);
  }
}

// A CSS value. A new label is grey until its colour has come, and then nothing needs redrawing.
export function colourOf(label) {
  if (!variables.has(label) && unresolved.push(label) === 1) queueMicrotask(resolveColours);
  return `var(${variableOf(label)}, grey)`;
}

export function coloured(node, label) {
  node.style.setProperty("--colour", colourOf(label));
  return node;
}

export const swatch = (label, text = label) => coloured(element("span", "label", text), label);

// Only music has a genre, so only music shows a confidence.
export function confidenceOf(result) {
  const named = result.state === "music" && result.genre !== "unknown" && result.confidence != null;
  return named ? percent(result.confidence) : "";
}

export const badge = (result) => swatch(labelOf(result), `${labelOf(result)} ${confidenceOf(result)}`.trim());
