// The one player, which goes on playing while the user moves between views.
//
// It plays items: { id, title, url, start, end, describe(time), onEnded() }. Times are those of
// the item's timeline, on which the audio at `url` begins at `start`.

import { byId, notify, setText } from "./dom.js";

const audio = byId("player");
const listeners = [];
let item = null;

export const isPlaying = () => Boolean(item) && !audio.paused;
export const positionIn = (id) => (item?.id === id ? item.start + audio.currentTime : null);
export const onPosition = (listener) => listeners.push(listener);

function announce() {
  if (item) setText(byId("now"), item.describe(item.start + audio.currentTime));
  for (const listener of listeners) listener();
}

export function cue(next, time = next.start) {
  if (next.url !== item?.url || audio.error) audio.src = next.url;
  item = next;
  audio.currentTime = time - item.start;
  setText(byId("playing"), item.title);
  byId("dock").hidden = false;
  announce();
}

export function play(next, time) {
  cue(next, time);
  audio.play().catch(() => {}); // a newer request took over, or the "error" event reports it
}

// With `id`, only if that item is in the player.
export function stop(id = item?.id) {
  if (!item || item.id !== id) return;
  item = null;
  audio.removeAttribute("src");
  audio.load();
  byId("dock").hidden = true;
  announce();
}

audio.addEventListener("timeupdate", announce);
audio.addEventListener("ended", () => item?.onEnded?.());
audio.addEventListener("error", () => {
  if (item) notify(`${item.title} cannot be played. Its audio is gone, or the service is not answering.`, { problem: true });
});
byId("player-close").onclick = () => stop();
