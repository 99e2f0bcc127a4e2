// The History view: one day of one source, to read, listen to, download and correct.

import { addressOf, readAddress, updateAddress } from "./address.js";
import { get, withQuery } from "./api.js";
import { hourColumns, overlaps, spanAt, spanRow, totals } from "./charts.js";
import { CorrectionForm } from "./corrections.js";
import { byId, element, notify, updateList } from "./dom.js";
import { alarmName, dotted, duration, longDate, percent, timeOfDay } from "./format.js";
import { setColours, swatch } from "./labels.js";
import { onPosition, play, positionIn } from "./player.js";
import { Timeline } from "./timeline.js";

const REFRESH_MS = 10_000;
const LEAD_IN_SECONDS = 5; // an alarm is heard from just before it began
const MAX_SEGMENT_ROWS = 500;
const MAX_WAV_SECONDS = 6 * 3600;

const spanForm = byId("span");
const correction = new CorrectionForm(byId("day-correction"));
const timeline = new Timeline(byId("day-timeline"), {
  onSeek(time) {
    select(spanAt(day.segments, time) ?? null);
    listenFrom(day, time);
  },
  onSelect: select,
  onZoom(view) {
    updateAddress("day", { zoom: spanText(view) });
    drawView();
    scrollPlaysTo(view.start);
  },
});
let day = null;
let selection = null;
let lastRequest = 0;
let refreshTimer;

const spanText = (span) => (span ? `${span.start}-${span.end}` : "");
const dayPath = (source, date) => `/sources/${encodeURIComponent(source)}/days/${encodeURIComponent(date)}`;
const dateAfter = (date, days) => new Date(Date.parse(date) + days * 86_400_000).toISOString().slice(0, 10);
const isRecorded = (span) => day.recorded.some((x) => overlaps(x, span));

function parseSpan(text = "") {
  const [start, end] = text.split("-").map(Number).map(Math.round);
  return start < end && overlaps({ start, end }, day) ? { start: Math.max(start, day.start), end: Math.min(end, day.end) } : null;
}

async function fetchDay(source, date) {
  const answer = await get(dayPath(source, date));
  setColours(answer.colours);
  const utcOffset = (time) => (answer.utc_offsets.findLast(([from]) => from <= time) ?? answer.utc_offsets[0])[1];
  return {
    ...answer,
    name: source,
    segments: answer.segments.filter((x) => x.state !== "gap"),
    recorded: answer.recorded.map(([start, end]) => ({ start, end })),
    utcOffset,
    timeText: (time) => (time >= answer.end ? "24:00:00" : timeOfDay(Math.floor(time), utcOffset(time))),
  };
}

function playerItem(shown, span, onEnded) {
  const describe = (time) => {
    const segment = spanAt(shown.segments, time);
    return dotted(shown.timeText(time), segment?.label, segment?.title);
  };
  const url = withQuery(shown.audio_url, { start: span.start, end: span.end });
  return { id: shown.name, title: `${shown.name}, ${shown.date}`, url, start: span.start, describe, onEnded };
}

// Plays the rest of the hour, and then whatever was recorded next.
function listenFrom(shown, time) {
  const run = spanAt(shown.recorded, time);
  if (!run) {
    const advice = shown.recorded.length ? "" : " To keep this source's audio, set record_days.";
    return notify(`Nothing was recorded at ${shown.timeText(time)}.${advice}`);
  }
  const hour = spanAt(shown.hours, time) ?? { start: Math.floor(time), end: time + 3600 };
  const span = { start: Math.max(hour.start, run.start), end: Math.floor(Math.min(hour.end, run.end)) };
  play(playerItem(shown, span, async () => {
    const later = await fetchDay(shown.name, dateAfter(shown.date, Number(span.end >= shown.end))).catch(() => null);
    const next = later?.recorded.find((x) => x.end > span.end);
    const userMovedOn = Math.abs(positionIn(shown.name) - span.end) > 1;
    if (next && !userMovedOn) listenFrom(later, Math.max(next.start, span.end));
  }), time);
}

function select(span) {
  selection = span && span.start < span.end ? { start: span.start, end: span.end } : null;
  timeline.setSelection(selection);
  updateAddress("day", { select: spanText(selection) });
  spanForm.elements.from.value = selection ? day.timeText(selection.start) : "";
  spanForm.elements.to.value = selection ? day.timeText(selection.end) : "";
  drawSelectionActions();
}

function drawSelectionActions() {
  const usable = Boolean(selection) && isRecorded(selection);
  byId("span-play").disabled = byId("span-download").disabled = !usable;
  correction.show(usable ? { source: day.name, ...selection } : null);
}

// The moment that a time field names. When the clocks go back, it is the one nearest to `near`.
function momentOf(text, near) {
  const [, hours, minutes = "00", seconds = "00"] = /^(\d\d?)(?:[:.]?(\d\d)(?:[:.]?(\d\d))?)?$/.exec(text.trim()) ?? [];
  const local = Date.parse(`${day.date}T${hours?.padStart(2, "0")}:${minutes}:${seconds}Z`) / 1000;
  const moments = day.utc_offsets.map(([, offset]) => local - offset);
  const real = moments.filter((x) => x + day.utcOffset(x) === local);
  return (real.length ? real : moments).sort((a, b) => Math.abs(a - near) - Math.abs(b - near))[0];
}

// Without a later "To", the selection runs to the end of the segment.
function selectTyped(event) {
  const { from, to } = spanForm.elements;
  const start = momentOf(from.value, selection?.start ?? day.start);
  let end = momentOf(to.value, selection?.end ?? start);
  if (event.target === from && !(end > start)) end = spanAt(day.segments, start)?.end ?? start + 60;
  const span = parseSpan(`${start}-${end}`);
  if (!span) {
    notify("Give the times as 14:10 or 14:10:30, with To after From.");
    return select(selection);
  }
  if (span.start < timeline.view.start || span.end > timeline.view.end || !timeline.isZoomed) zoomAround(span);
  select(span);
}

function zoomAround(span) {
  const margin = Math.max(60, (span.end - span.start) / 2);
  timeline.zoomTo({ start: span.start - margin, end: span.end + margin });
}

function goTo(span, leadIn = 0) {
  zoomAround(span);
  select(parseSpan(spanText(span)));
  const run = day.recorded.find((x) => overlaps(x, span)) ?? day;
  listenFrom(day, Math.max(span.start - leadIn, run.start));
}

function drawRows(id, spans, row) {
  updateList(byId(id), spans, (x) => [day.name, x.start, x.end, x.kind, x.label, x.ending].join(), row);
}

const titledRow = (x, onClick) => spanRow(x, day.timeText(x.start), x.title, swatch(x.label), onClick);

function alarmRow(alarm) {
  const note = { active: "still standing", stopped: "until monitoring stopped" }[alarm.ending];
  const what = element("span", "", element("strong", "problem", alarmName(alarm.kind)), element("span", "quiet", dotted(alarm.message, note)));
  return spanRow(alarm, alarm.start < day.start ? "earlier" : day.timeText(alarm.start), what, null, () => goTo(alarm, LEAD_IN_SECONDS));
}

function drawPlays() {
  const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const wanted = folded(byId("plays-filter").value.trim());
  byId("plays").dataset.empty = day.plays.length ? "No title matches." : "No titles. They come from a stream's metadata.";
  drawRows("plays", day.plays.filter((x) => folded(x.title).includes(wanted)), (x) => Object.assign(titledRow(x, () => goTo(x)), { span: x }));
}

function scrollPlaysTo(time) {
  const list = byId("plays");
  const row = [...list.children].find((x) => x.span.end > time);
  // A row that the user has just clicked stays under the pointer.
  if (row && !list.contains(document.activeElement)) list.scrollTop = row.offsetTop - list.firstChild.offsetTop;
}

// The parts that follow the timeline's zoom.
function drawView() {
  [...byId("hours").children].forEach((column, index) => {
    column.classList.toggle("outside", !overlaps(day.hours[index], timeline.view));
  });
  if (!byId("day-segments-box").open) return;
  const segments = day.segments.filter((x) => overlaps(x, timeline.view));
  const left = segments.length - MAX_SEGMENT_ROWS;
  byId("day-segments").dataset.more = left > 0 ? `Zoom in to see the other ${left}.` : "";
  drawRows("day-segments", segments.slice(0, MAX_SEGMENT_ROWS), (x) => titledRow(x, () => {
    select(x);
    listenFrom(day, x.start);
  }));
}

function drawTotals() {
  const seconds = (wanted) => day.segments.filter(wanted).reduce((sum, x) => sum + x.end - x.start, 0);
  const monitored = seconds(() => true);
  const figure = (name, value, detail, isFault) =>
    element("div", isFault ? "card fault" : "card", element("dt", "", name), element("dd", "", value, element("span", "quiet", detail)));
  const share = (name, ...states) => {
    const own = seconds((x) => states.includes(x.state));
    return figure(name, percent(own / monitored || 0), duration(own));
  };
  const longest = Math.max(0, ...day.alarms.map((x) => x.end - x.start));
  const gap = day.totals.gap ?? 0;
  byId("day-totals").replaceChildren(
    share("Music", "music"), share("Speech", "speech"), share("No programme", "silence", "noise", "unavailable"),
    figure("Alarms", String(day.alarms.length), longest && `longest ${duration(longest)}`, day.alarms.length),
    figure("Monitored", duration(monitored), gap && `${duration(gap)} missed`, gap));
}

function draw(view) {
  showNote(day.segments.length || day.alarms.length ? "" : `${day.name} was not monitored on this day.`);
  byId("day-title").textContent = dotted(longDate(day.date), day.replay && "replay");
  Object.assign(byId("day-date"), { max: day.today, ...(byId("day-date") !== document.activeElement && { value: day.date }) });
  byId("day-after").disabled = day.date >= day.today;
  byId("day-today").disabled = day.date === day.today;
  byId("day-hint").textContent = day.recorded.length
    ? "Click to listen, and drag to select a span."
    : "No audio is kept for this day. The setting record_days turns recording on.";
  byId("selection").classList.toggle("has-audio", day.recorded.length > 0);
  drawTotals();
  timeline.show(day, view);
  const labels = totals(day.segments, day).map(([label]) => label).concat("gap");
  byId("hours").replaceChildren(...hourColumns(day.hours, labels, day.timeText, (hour) => timeline.zoomTo(hour)));
  drawRows("alarms", day.alarms, alarmRow);
  drawPlays();
  drawView();
}

function showNote(text) {
  byId("day-note").textContent = text;
  byId("day-note").hidden = !text;
  byId("day-body").hidden = Boolean(text);
}

// A day that holds under an hour would be a sliver, so it opens zoomed to what there is.
function firstView() {
  const [start, end] = [day.segments[0]?.start, day.segments.at(-1)?.end];
  return end - start < 3600 ? { start: start - 10, end: Math.max(end + (end - start) / 2, start + 300) } : day;
}

function refreshSoon(date) {
  const number = lastRequest;
  if (day.now > day.end + 60) return;
  refreshTimer = setTimeout(async () => {
    if (byId("day").hidden) return;
    const fresh = await fetchDay(day.name, date).catch(() => null); // the header reports an outage
    if (number !== lastRequest) return;
    if (fresh) {
      const sameDay = fresh.date === day.date;
      day = fresh;
      draw(sameDay && (selection || readAddress().parameters.zoom) ? timeline.view : firstView());
      if (sameDay) drawSelectionActions();
      else select(null);
    }
    refreshSoon(date);
  }, REFRESH_MS);
}

export async function showDay([source, date = "today"], parameters) {
  const number = ++lastRequest;
  clearTimeout(refreshTimer);
  try {
    const loading = source && fetchDay(source, date).catch((error) => error);
    const { sources } = await get("/sources");
    const fresh = await loading;
    if (number !== lastRequest || byId("day").hidden) return;
    byId("day-picker").hidden = !sources.length;
    if (!sources.length) return showNote("There is no history yet. It appears once a daemon with the same state directory has run.");
    sources.sort((a, b) => a.retired - b.retired);
    if (!source) return location.replace(addressOf(["day", sources[0].name, date]));
    byId("day-source").replaceChildren(...sources.map((x) => new Option(x.retired ? `${x.name} (retired)` : x.name, x.name)));
    byId("day-source").value = source;
    if (fresh instanceof Error) throw fresh;
    day = fresh;
    selection = parseSpan(parameters.select);
    const around = selection && { start: selection.start - 300, end: selection.end + 300 };
    draw(parseSpan(parameters.zoom) ?? (firstView() === day && around ? around : firstView()));
    select(selection);
    scrollPlaysTo(timeline.view.start);
    timeline.setPosition(positionIn(day.name));
    refreshSoon(date);
  } catch (error) {
    if (number === lastRequest) showNote(`This day cannot be shown: ${error.message}.`);
  }
}

function open(date, parameters) {
  location.hash = addressOf(["day", byId("day-source").value || day?.name, date], parameters);
}

byId("day-source").onchange = () => open(day?.date ?? "today", { zoom: day && timeline.isZoomed ? spanText(timeline.view) : "" });
byId("day-date").onchange = (event) => event.target.value && event.target.checkValidity() && open(event.target.value);
byId("day-before").onclick = () => day && open(dateAfter(day.date, -1));
byId("day-after").onclick = () => day && open(dateAfter(day.date, 1));
byId("day-today").onclick = () => open("today");
byId("plays-filter").oninput = drawPlays;
byId("day-segments-box").ontoggle = drawView;
spanForm.elements.from.onchange = spanForm.elements.to.onchange = selectTyped;
byId("span-play").onclick = () => {
  if (selection.end - selection.start > MAX_WAV_SECONDS) listenFrom(day, selection.start);
  else play(playerItem(day, selection));
};
byId("span-download").onclick = () => {
  const format = spanForm.elements.format.value;
  if (format === "wav" && selection.end - selection.start > MAX_WAV_SECONDS) {
    return notify("A WAV holds at most 6 hours. Choose MP3 or Opus.", { problem: true });
  }
  const download = `${day.name} ${day.date} ${day.timeText(selection.start).replaceAll(":", "-")}.${format}`;
  Object.assign(element("a"), { href: withQuery(day.audio_url, { ...selection, format }), download }).click();
};
onPosition(() => day && timeline.setPosition(positionIn(day.name)));
