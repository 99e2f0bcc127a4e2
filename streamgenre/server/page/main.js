// Starts the page, and shows the view that the address names.

import { addressOf, readAddress } from "./address.js";
import { get } from "./api.js";
import { showCorrections, suggestLabels } from "./corrections.js";
import { showDay } from "./day.js";
import { byId, hideTooltip, notify } from "./dom.js";
import { setColours } from "./labels.js";
import { showLibrary } from "./library.js";
import { acceptUploads } from "./uploads.js";
import { showOutage, showWall, watchStation } from "./wall.js";

const RETRY_MS = 2000;
const views = new Map([["air", showWall], ["day", showDay], ["library", showLibrary], ["corrections", showCorrections]]);
const tabs = [...document.querySelectorAll("nav a")];
let current = null;

const rememberScroll = () => current && sessionStorage.setItem(`scroll-${current}`, scrollY);

async function route() {
  const { path: [name, ...path], parameters } = readAddress();
  if (!views.has(name)) return location.replace(addressOf([...views.keys()].slice(0, 1)));
  const changed = name !== current;
  rememberScroll();
  current = document.body.dataset.view = name;
  hideTooltip();
  if (changed) notify("");
  for (const tab of tabs) {
    tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
    byId(tab.dataset.view).hidden = tab.dataset.view !== name;
  }
  await views.get(name)(path, parameters);
  if (changed && name === current) scrollTo(0, Number(sessionStorage.getItem(`scroll-${name}`)));
}

async function start() {
  let about;
  try {
    about = await get("/about", { timeoutMs: 30_000 });
  } catch (error) {
    showOutage(error);
    return setTimeout(start, RETRY_MS);
  }
  showOutage(null);
  setColours(about.colours);
  suggestLabels([...about.genres, "speech", "noise", "other"]);
  byId("search-labels").append(...[...about.genres, "unknown", "speech", "noise", "silence"].map((x) => new Option(x, x)));
  acceptUploads(about);
  if (about.has_station) watchStation();
  else for (const name of ["air", "day", "corrections"]) views.delete(name);
  document.body.classList.toggle("library-only", !about.has_station);
  for (const tab of tabs) tab.hidden = !views.has(tab.dataset.view);
  document.querySelector("nav").hidden = document.querySelector("main").hidden = false;

  history.scrollRestoration = "manual"; // the browser's own comes before the rows have loaded
  addEventListener("pagehide", rememberScroll);
  addEventListener("hashchange", (event) => {
    // A tab leads back to the place where the user left its view.
    const left = new URL(event.oldURL).hash;
    const tab = tabs.find((x) => left.startsWith(`#/${x.dataset.view}`));
    if (tab) tab.href = left;
    route();
  });
  route();
}

start();
