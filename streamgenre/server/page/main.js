// Signing in, and taking files.

import { ask, setToken, Unauthorised, upload } from "./api.js";
import { byId, colourOf, element, showProblem } from "./elements.js";
import { search } from "./library.js";
import { watch } from "./live.js";
import { showTrack } from "./track.js";

let about;
let queue = Promise.resolve();

function take(files) {
  for (const file of files) {
    const line = element("li", "quiet", `${file.name}: classifying…`);
    byId("uploads").append(line);
    queue = queue.then(async () => {
      try {
        showTrack(await upload(file, about));
        line.remove();
        await search();
      } catch (error) {
        Object.assign(line, { className: "problem", textContent: `${file.name}: ${error.message}` });
      }
    });
  }
}

async function start() {
  about = await ask("/about");
  byId("login").hidden = true;
  document.querySelector("main").hidden = false;
  about.genres.forEach(colourOf); // so that a genre has the same colour on each visit
  byId("genres").replaceChildren(...about.genres.map((genre) => new Option(genre)));
  byId("limits").textContent = `Up to ${about.max_bytes / 2 ** 20} MiB and ${about.max_seconds / 60} minutes each`;
  watch();
  search();
}

byId("files").addEventListener("change", (event) => {
  take([...event.target.files]);
  event.target.value = "";
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop" && about) take([...event.dataTransfer.files]);
  });
}
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(new FormData(event.target).get("token").trim());
  start().catch(showProblem);
});

start().catch((error) => {
  if (error instanceof Unauthorised) byId("login").hidden = false;
  else showProblem(error);
});
