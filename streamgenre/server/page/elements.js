// Small pieces of the page. Text goes in only as text nodes, so no tag or title becomes markup.

const HUES = ["#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#edc948", "#76b7b2", "#ff9da7",
  "#9c755f", "#a0cbe8", "#8cd17d", "#d37295", "#b6992d", "#6a51a3", "#ffbe7d"];
const NOT_GENRES = new Map([["speech", "#6b7480"], ["unknown", "#c5c9ce"], ["noise", "#8b1a1a"],
  ["silence", "#33383f"], ["unavailable", "#e15759"]]);
const hues = new Map();

export const byId = (id) => document.getElementById(id);
export const labelOf = ({ state, genre }) => (state === "music" ? genre : state);
export const percent = (share) => `${Math.round(100 * share)} %`;
export const titleOf = (track) => track.title || track.file;

export function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

export function colourOf(label) {
  if (NOT_GENRES.has(label)) return NOT_GENRES.get(label);
  if (!hues.has(label)) hues.set(label, HUES[hues.size % HUES.length]);
  return hues.get(label);
}

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function coloured(made, label) {
  made.style.setProperty("--colour", colourOf(label));
  return made;
}

export function badge(result) {
  const label = labelOf(result);
  const sure = result.state === "music" && label !== "unknown" && result.confidence != null;
  return coloured(element("span", "label", sure ? `${label} ${percent(result.confidence)}` : label), label);
}

export function bar(share, label) {
  const made = coloured(element("div", "bar"), label);
  made.style.setProperty("--share", `${100 * Math.max(0, share)}%`);
  return made;
}

export function showProblem(error) {
  byId("problem").textContent = error ? `Error: ${error.message}` : "";
  byId("problem").hidden = !error;
}
