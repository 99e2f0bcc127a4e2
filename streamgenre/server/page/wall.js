// The On air view, and the station's health as the header shows it on every view.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { band, lane, totals } from "./charts.js";
import { button, byId, element, fromTemplate, setText, updateList } from "./dom.js";
import { alarmName, clamp, counted, dotted, duration, timeOfDay } from "./format.js";
import { coloured, confidenceOf, labelOf, swatch } from "./labels.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 3000;
const LAST_HOUR_MS = 10_000;
const METER_DB = 60;
const TILES_ON_SCREEN = 12;
const NAMED_FAULTS = 3;

let live = { problem: "connecting", daemons: [], sources: [] };
let outage = null;
let lastHour = { sources: new Map() };
let lastHourAsked = { at: -Infinity };
// Daemons and sources that the user has put away in this browser. Each comes back if it revives.
const dismissed = new Set(JSON.parse(localStorage.getItem("dismissed") ?? "[]"));

const keyOf = ({ node, source }) => (source ? `${node}/${source}` : node);
const isDead = (daemon) => daemon.status === "offline" || daemon.status === "silent";
const daemonFault = ({ node, status }) => `Daemon ${node} is ${status === "offline" ? "offline" : "not answering"}`;

function changeDismissed(change) {
  change();
  localStorage.setItem("dismissed", JSON.stringify([...dismissed]));
  draw();
}

const dismiss = (things) => changeDismissed(() => things.forEach((x) => dismissed.add(keyOf(x))));

export function showOutage(error) {
  outage = error;
  byId("outage").hidden = !error;
  if (!error) return;
  const cause = error.status ? `The service reports an error: ${error.message}.` : "The service is not answering.";
  setText(byId("outage"), `${cause} Nothing on this page is current.`);
}

function drawAlarms(list, source, history) {
  updateList(list, source.alarms, String, (kind) => element("li", "", element("strong", "", alarmName(kind)), element("span")), (row, kind) => {
    const standing = history?.alarms.findLast((x) => x.kind === kind && x.ending === "active");
    setText(row.lastChild, standing ? duration(live.time - standing.start) : "");
  });
}

function drawTile(tile, source, blind) {
  const part = (name) => tile.querySelector(`.${name}`);
  const history = lastHour.sources.get(keyOf(source));
  const label = labelOf(source);
  tile.classList.toggle("alarmed", source.alarms.length > 0);
  tile.classList.toggle("stale", !source.current);
  coloured(tile, label);
  setText(part("name"), source.source);
  setText(part("node"), source.node);
  setText(part("what"), !source.current ? (blind ? "No data" : "No audio") : label === "unknown" ? "music" : label);
  setText(part("detail"), label === "unknown" ? "Genre unknown" : source.state === "music" ? `Music · confidence ${confidenceOf(source)}` : "");
  setText(part("title"), source.title);
  drawAlarms(part("tile-alarms"), source, history);

  const level = source.level_dbfs;
  part("meter").style.setProperty("--level", `${100 * clamp(1 + (level ?? -METER_DB) / METER_DB, 0, 1)}%`);
  part("meter").ariaValueNow = clamp(level ?? -METER_DB, -METER_DB, 0);
  setText(part("figure"), level === null ? "– dBFS" : `${String(Math.round(level)).replace("-", "−")} dBFS`);

  if (tile.drawnHour !== lastHour) {
    tile.drawnHour = lastHour;
    part("last-hour").replaceChildren(lane("alarm", history?.alarms ?? [], lastHour), band(history?.segments ?? [], lastHour));
    if (history?.in_ledger) tile.firstElementChild.href = addressOf(["day", source.source, "today"]);
    else tile.firstElementChild.removeAttribute("href");
  }
  Object.assign(tile.lastElementChild, { hidden: blind || source.current || source.alarms.length > 0, onclick: () => dismiss([source]) });
}

function drawDeadDaemon(card, daemon) {
  const [heading, age, sources] = card.firstChild.children;
  setText(heading, daemonFault(daemon));
  setText(age, daemon.heard_seconds === null ? "" : `Last heard ${duration(daemon.heard_seconds)} ago.`);
  const own = live.sources.filter((x) => x.node === daemon.node);
  updateList(sources, own, keyOf, (x) => element("a", "", x.source), (link, x) => {
    if (lastHour.sources.get(keyOf(x))?.in_ledger) link.href = addressOf(["day", x.source, "today"]);
  });
}

const deadDaemonCard = (daemon) => element("li", "dead",
  element("div", "", element("h2"), element("p"), element("p", "unmonitored")), button("", () => dismiss([daemon]), "Dismiss"));

// The line above the wall, as its tone, its text and the number of alarms.
function summary(sources, dead, waiting) {
  if (outage) return ["bad", "", 1];
  if (live.problem === "connecting") return ["", "Connecting to the broker…", 0];
  if (live.problem) return ["bad", `The broker at ${live.broker} is not answering: ${live.problem}`, 1];
  const alarms = [
    ...sources.flatMap((x) => x.alarms.map((kind) => `${alarmName(kind)} on ${x.source}`)),
    ...dead.map(daemonFault),
  ];
  // A source that is starting or reconnecting has no audio for a while before that is an alarm.
  const idle = sources.filter((x) => !x.current && !x.alarms.length && !waiting.has(x.node));
  const faults = [...alarms, ...idle.map((x) => `No audio from ${x.source}`)];
  const more = faults.length > NAMED_FAULTS && `and ${faults.length - NAMED_FAULTS} more`;
  if (faults.length) return [alarms.length ? "bad" : "warning", dotted(...faults.slice(0, NAMED_FAULTS), more), alarms.length];
  if (sources.some((x) => !x.current)) return ["", "Waiting to hear from the daemons…", 0];
  if (!sources.length) return ["warning", `No source is being monitored on the broker at ${live.broker}`, 0];
  return ["good", `${counted(sources.length, "source")} on air, no alarms`, 0];
}

function draw() {
  const shown = (x) => !dismissed.has(keyOf(x));
  const dead = live.daemons.filter((x) => isDead(x) && shown(x))
    .sort((a, b) => (a.heard_seconds ?? 1e9) - (b.heard_seconds ?? 1e9));
  const watched = new Set(live.daemons.filter((x) => !isDead(x) && shown(x)).map((x) => x.node));
  const waiting = new Set(live.daemons.filter((x) => x.status === "unknown").map((x) => x.node));
  // Tiles keep their places, unless there are so many that an alarm could be off the screen.
  const crowded = live.sources.filter((x) => watched.has(x.node)).length > TILES_ON_SCREEN;
  const rank = (x) => (x.alarms.length ? Number(!crowded) : x.current ? 1 : 2);
  const sources = live.sources.filter((x) => watched.has(x.node) && shown(x)).sort((a, b) => rank(a) - rank(b));

  const [tone, text, alarms] = summary(sources, dead, waiting);
  byId("status").className = `banner ${tone}`;
  byId("status").hidden = !text;
  setText(byId("status-text"), text);
  Object.assign(byId("alarm-count"), { hidden: !alarms, textContent: alarms });
  document.title = alarms ? `⚠ ${text || "The service is not answering"} · streamgenre` : "streamgenre";

  const hidden = [...live.daemons, ...live.sources].filter((x) => !shown(x));
  byId("restore").hidden = !hidden.length;
  setText(byId("restore"), `Show ${hidden.length} dismissed`);
  Object.assign(byId("dismiss-all"), { hidden: dead.length < 2, onclick: () => dismiss(dead) });
  byId("no-sources").hidden = tone !== "warning" || sources.length > 0;
  if (byId("air").hidden) return;

  // The columns that fill a wide screen best. The style sheet uses fewer on a narrow one.
  const columns = sources.length <= 3 ? sources.length : sources.length === 4 ? 2 : Math.ceil(Math.sqrt(1.35 * sources.length));
  byId("sources").style.setProperty("--columns", columns || 1);
  byId("sources").style.setProperty("--rows", Math.ceil(sources.length / columns) || 1);
  const heard = sources.flatMap((x) => lastHour.sources.get(keyOf(x))?.segments ?? []);
  updateList(byId("wall-legend"), totals(heard, lastHour), ([label]) => label, ([label]) => element("li", "", swatch(label)));
  updateList(byId("sources"), sources, keyOf, () => fromTemplate("tile").firstElementChild,
    (tile, source) => drawTile(tile, source, waiting.has(source.node)));
  updateList(byId("daemons"), dead, keyOf, deadDaemonCard, drawDeadDaemon);
}

async function refreshLastHour() {
  const about = live.sources.map((x) => keyOf(x) + x.alarms).join();
  const fresh = performance.now() - lastHourAsked.at < LAST_HOUR_MS && about === lastHourAsked.about;
  if (fresh || lastHourAsked.pending || byId("air").hidden || document.hidden) return;
  lastHourAsked = { at: performance.now(), about, pending: true };
  const answer = await get("/live/last-hour", { timeoutMs: LAST_HOUR_MS }).catch(() => ({ sources: [] }));
  lastHour = { ...answer, sources: new Map(answer.sources.map((x) => [keyOf(x), x])) };
  lastHourAsked.pending = false;
  draw();
}

// What was known, with all that could pass for current taken out.
function withoutReadings({ daemons, sources, ...rest }) {
  return {
    ...rest,
    daemons: daemons.map((x) => (isDead(x) ? x : { ...x, status: "unknown" })),
    sources: sources.map((x) => ({ ...x, current: false, state: "unavailable", title: "", alarms: [], level_dbfs: null })),
  };
}

export async function watchStation() {
  try {
    live = await get("/live", { timeoutMs: TIMEOUT_MS });
    showOutage(null);
    refreshLastHour();
  } catch (error) {
    live = withoutReadings(live);
    showOutage(error);
  }
  setTimeout(watchStation, live.problem === "connecting" && !outage ? POLL_MS / 4 : POLL_MS);
  setText(byId("clock"), outage ? "" : timeOfDay(live.time, live.utc_offset));
  const alive = [...live.daemons.filter((x) => x.status === "online"), ...live.sources.filter((x) => x.current || x.alarms.length)];
  const revived = alive.map(keyOf).filter((key) => dismissed.has(key));
  if (revived.length) changeDismissed(() => revived.forEach((key) => dismissed.delete(key)));
  else draw();
}

export function showWall() {
  draw();
  refreshLastHour();
}

byId("restore").onclick = () => changeDismissed(() => dismissed.clear());
byId("full-screen").hidden = !document.fullscreenEnabled;
byId("full-screen").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen());
