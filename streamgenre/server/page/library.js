// Searching the library, a page at a time.

import { ask } from "./api.js";
import { badge, byId, clock, element, showProblem, titleOf } from "./elements.js";
import { shown, showTrack } from "./track.js";

const PAGE_SIZE = 20;
const TYPING_MS = 150;
let next = null;
let latest = 0;
let typing;

function row(track) {
  const facts = [track.artist, clock(track.duration_seconds)].filter(Boolean).join(" · ");
  const names = element("span", "", titleOf(track), element("span", "quiet", facts));
  const button = element("button", "", names, badge(track));
  button.ariaCurrent = track.id === shown?.id;
  button.addEventListener("click", async () => {
    await ask(`/tracks/${track.id}`).then(showTrack, showProblem);
    for (const other of byId("results").querySelectorAll("button")) other.ariaCurrent = other === button;
    byId("track").scrollIntoView({ block: "nearest" });
  });
  return element("li", "", button);
}

export async function search(after = "") {
  const number = ++latest;
  const query = { ...Object.fromEntries(new FormData(byId("search"))), limit: PAGE_SIZE, after };
  const listing = await ask(`/tracks?${new URLSearchParams(query)}`).catch(showProblem);
  if (!listing || number !== latest) return; // a slow answer must not replace a newer one
  showProblem(null);
  byId("results")[after ? "append" : "replaceChildren"](...listing.tracks.map(row));
  byId("no-results").hidden = byId("results").childElementCount > 0;
  next = listing.next;
  byId("more").hidden = !next;
}

byId("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_MS);
});
byId("search").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => search(next));
byId("delete").addEventListener("click", () => {
  if (!confirm(`Delete ${titleOf(shown)} and its audio?`)) return;
  ask(`/tracks/${shown.id}`, { method: "DELETE" }).then(() => {
    showTrack(null);
    search();
  }, showProblem);
});
