// The open track of the library: its timeline, segments and genre probabilities.

import { spanAt, spanRow } from "./charts.js";
import { CorrectionForm } from "./corrections.js";
import { byId, element } from "./dom.js";
import { dotted, percent, position, trackTitle } from "./format.js";
import { badge, coloured, labelOf, swatch } from "./labels.js";
import { cue, isPlaying, onPosition, play, positionIn, stop } from "./player.js";
import { Timeline } from "./timeline.js";

const SHOWN_GENRES = 5;
const timeline = new Timeline(byId("track-timeline"), { onSeek: (time) => play(item, time) });
const correction = new CorrectionForm(byId("track-correction"));
let shown = null;
let item = null;

export const shownTrack = () => shown;

function probabilityRow([genre, share]) {
  const bar = coloured(element("div", "bar"), genre);
  bar.style.setProperty("--share", `${100 * share}%`);
  return element("li", "", element("span", "", genre), bar, element("span", "", percent(share)));
}

export function showTrack(track) {
  if (shown && !isPlaying()) stop(shown.id);
  shown = track;
  byId("track").hidden = !track;
  byId("no-track").hidden = Boolean(track);
  if (!track) return;

  const segments = track.segments.map((x) => ({ start: x.start_seconds, end: x.end_seconds, label: labelOf(x) }));
  const describe = (time) => dotted(position(time), (spanAt(segments, time) ?? segments.at(-1)).label);
  item = { id: track.id, title: trackTitle(track), url: track.playback_url, start: 0, describe };
  byId("track-title").textContent = item.title;
  byId("track-facts").textContent = dotted(
    track.artist, track.title && track.file, position(track.duration_seconds),
    track.short && track.state === "music" && "short, so less certain");
  byId("track-label").replaceChildren(badge(track));
  Object.assign(byId("track-download"), { href: track.audio_url, download: track.file });
  const genres = track.state === "music" ? Object.entries(track.probabilities) : [];
  byId("probabilities").replaceChildren(...genres.sort((a, b) => b[1] - a[1]).slice(0, SHOWN_GENRES).map(probabilityRow));
  byId("track-segments").replaceChildren(...segments.map((x) =>
    spanRow(x, position(x.start), swatch(x.label), null, () => play(item, x.start))));
  timeline.show({ start: 0, end: segments.at(-1).end, segments, timeText: position });
  timeline.setPosition(positionIn(track.id));
  correction.show({ track: track.id });
  if (!isPlaying()) cue(item);
}

byId("track-play").onclick = () => play(item, 0);
onPosition(() => shown && timeline.setPosition(positionIn(shown.id)));
