// The view as the address bar holds it: #/day/studio/2027-01-04?zoom=...

import { withQuery } from "./api.js";

export const addressOf = (path, parameters = {}) => withQuery(`#/${path.map(encodeURIComponent).join("/")}`, parameters);

export function readAddress() {
  const [path, query] = location.hash.slice(2).split("?");
  const parameters = Object.fromEntries(new URLSearchParams(query));
  try {
    return { path: path.split("/").map(decodeURIComponent), parameters };
  } catch {
    return { path: [], parameters }; // a link that was cut in the middle of a letter
  }
}

// Records a change within the current view, without a new entry in the browser's history.
export function updateAddress(view, changes) {
  const { path, parameters } = readAddress();
  const address = addressOf(path, { ...parameters, ...changes });
  if (path[0] === view && address !== location.hash) history.replaceState(history.state, "", address);
}
