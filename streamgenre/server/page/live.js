// The sources of the running daemons.

import { ask } from "./api.js";
import { badge, bar, byId, element, labelOf } from "./elements.js";

const METER_DB = 60;
const PAUSE_MS = { connected: 1000, away: 3000 };

function card(source) {
  const alarms = source.alarms.map((kind) => kind.replaceAll("_", " ")).join(", ");
  return element("li", alarms ? "card alarmed" : "card",
    element("div", "heading", element("strong", "", source.source), badge(source)),
    bar(1 + (source.level_dbfs ?? -METER_DB) / METER_DB, labelOf(source)),
    element("p", "quiet", [source.node, source.title].filter(Boolean).join(" · ")),
    ...(alarms ? [element("p", "problem", alarms)] : []));
}

export async function watch() {
  let pause = PAUSE_MS.connected;
  if (!document.hidden) {
    const live = await ask("/live").catch((error) => ({ error: error.message, sources: [] }));
    const none = live.sources.length ? "" : `No daemon publishes to ${live.broker}.`;
    byId("live-note").textContent = live.error ?? (live.problem ? `Broker ${live.broker}: ${live.problem}` : none);
    byId("sources").replaceChildren(...live.sources.map(card));
    if (live.error || (live.problem && live.problem !== "connecting")) pause = PAUSE_MS.away;
  }
  setTimeout(watch, pause);
}
