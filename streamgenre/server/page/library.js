// The Library view: searching the tracks, a page at a time. The address holds the user's place.

import { updateAddress } from "./address.js";
import { get, request, withQuery } from "./api.js";
import { button, byId, element, notify, showProblem, updateList } from "./dom.js";
import { dotted, position, trackTitle } from "./format.js";
import { badge } from "./labels.js";
import { isPlaying, stop } from "./player.js";
import { shownTrack, showTrack } from "./track.js";

const PAGE_SIZE = 20;
const MAX_PAGE_SIZE = 500;
const TYPING_MS = 150;
const form = byId("search");
const FIELDS = ["q", "genre", "min_confidence"];

// What is on show: the query that gave these tracks, and where its next page starts.
let listing = { query: {}, tracks: [], next: null };
// These count requests, so that a slow answer never replaces a newer one.
let lastSearch = 0;
let lastOpened = 0;
let typingTimer;

const formQuery = () => Object.fromEntries(new FormData(form));

function row(track) {
  const facts = element("span", "quiet", dotted(track.artist, position(track.duration_seconds)));
  return element("li", "", button("row", () => openTrack(track.id), element("span", "what", trackTitle(track), facts), badge(track)));
}

function draw() {
  updateList(byId("results"), listing.tracks, (track) => track.id + track.model, row, (node, track) => {
    node.firstChild.ariaCurrent = track.id === shownTrack()?.id;
  });
  byId("no-results").hidden = listing.tracks.length > 0 || Boolean(listing.next);
  byId("more").hidden = !listing.next;
  const rows = listing.tracks.length > PAGE_SIZE ? listing.tracks.length : "";
  updateAddress("library", { ...listing.query, rows });
}

function setBusy(busy) {
  byId("more").disabled = busy;
  byId("results").ariaBusy = busy;
}

// Fetches pages onto `start` until it has `count` tracks, and then shows them.
async function load(start, count) {
  const number = ++lastSearch;
  let { query, tracks, next } = start;
  setBusy(true);
  try {
    while (next !== null && tracks.length < count) {
      const limit = Math.min(count - tracks.length, MAX_PAGE_SIZE);
      const page = await get(withQuery("/tracks", { ...query, limit, after: next }));
      if (number !== lastSearch) return;
      [tracks, next] = [tracks.concat(page.tracks), page.next];
    }
    listing = { query, tracks, next };
    draw();
  } catch (error) {
    if (number === lastSearch) showProblem(error);
  }
  if (number === lastSearch) setBusy(false);
}

const search = (count = PAGE_SIZE) => load({ query: formQuery(), tracks: [], next: "" }, count);

function select(track) {
  showTrack(track);
  updateAddress("library", { track: track?.id });
  draw();
}

function forget(id) {
  stop(id);
  listing.tracks = listing.tracks.filter((track) => track.id !== id);
  if (shownTrack()?.id === id) select(null);
  else draw();
}

export async function openTrack(id) {
  const number = ++lastOpened;
  try {
    const track = await get(`/tracks/${encodeURIComponent(id)}`);
    if (number === lastOpened) select(track);
  } catch (error) {
    if (number === lastOpened) select(null); // so that Delete cannot mean the track before
    if (error.status !== 404) return showProblem(error);
    forget(id);
    notify("That track is no longer in the library. It was deleted.", { problem: true });
  }
}

// Shows a new upload without moving the user from the track that they have open.
export function trackAdded(track, { mayOpen }) {
  if (mayOpen && !shownTrack() && !isPlaying()) select(track);
  search(Math.max(PAGE_SIZE, listing.tracks.length + (listing.tracks.length > PAGE_SIZE)));
}

export async function showLibrary(_, parameters) {
  for (const name of FIELDS) form.elements[name].value = parameters[name] ?? "";
  await search(Math.max(PAGE_SIZE, Number(parameters.rows) || 0));
  if (!parameters.track) select(null);
  else if (parameters.track !== shownTrack()?.id) await openTrack(parameters.track);
}

form.addEventListener("input", () => {
  lastSearch++;
  setBusy(true);
  clearTimeout(typingTimer);
  typingTimer = setTimeout(search, TYPING_MS);
});
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").onclick = () => load(listing, listing.tracks.length + PAGE_SIZE);
byId("track-close").onclick = () => select(null);
byId("delete").onclick = async () => {
  const track = shownTrack();
  if (!confirm(`Delete ${trackTitle(track)} and its audio?`)) return;
  try {
    await request(`/tracks/${track.id}`, { method: "DELETE" });
  } catch (error) {
    if (error.status !== 404) return showProblem(error);
  }
  forget(track.id);
};
