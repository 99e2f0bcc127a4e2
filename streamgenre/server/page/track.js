// One track: its timeline, player and probabilities.

import { bar, byId, clock, coloured, element, labelOf, percent, titleOf } from "./elements.js";

const SHOWN_GENRES = 6;
const player = byId("player");
const seek = byId("seek");
export let shown = null;

function showPosition() {
  if (!shown) return;
  const time = Number(seek.value);
  const span = shown.segments.findLast((x) => x.start_seconds <= time);
  const note = player.error ? " · this browser cannot play the file" : "";
  byId("now").textContent = `${clock(time)} · ${labelOf(span)}${note}`;
}

function spanElement(span) {
  const made = coloured(element("div", ""), labelOf(span));
  made.style.flexGrow = span.end_seconds - span.start_seconds;
  return made;
}

export function showTrack(track) {
  shown = track;
  byId("track").hidden = !track;
  if (!track) return player.pause();
  byId("track-title").textContent = titleOf(track);
  const facts = [track.artist, clock(track.duration_seconds), labelOf(track), track.short && "short, so less certain"];
  byId("track-facts").textContent = facts.filter(Boolean).join(" · ");
  byId("spans").replaceChildren(...track.segments.map(spanElement));
  const ranked = Object.entries(track.probabilities).sort((a, b) => b[1] - a[1]).slice(0, SHOWN_GENRES);
  byId("probabilities").replaceChildren(...ranked.map(([genre, share]) =>
    element("li", "", element("span", "", genre), bar(share, genre), element("span", "", percent(share)))));
  player.src = track.audio_url;
  Object.assign(seek, { max: track.segments.at(-1).end_seconds, value: 0 });
  showPosition();
}

seek.addEventListener("input", () => {
  player.currentTime = seek.value;
  showPosition();
});
player.addEventListener("timeupdate", () => {
  seek.value = player.currentTime;
  showPosition();
});
player.addEventListener("error", showPosition);
