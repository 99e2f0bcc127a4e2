// Uploading dropped or chosen files and folders to the library.

import { readAddress } from "./address.js";
import { get, request, withQuery } from "./api.js";
import { button, byId, element, notify } from "./dom.js";
import { counted, dotted, trackTitle } from "./format.js";
import { openTrack, trackAdded } from "./library.js";

const PARALLEL_UPLOADS = 2;
// What lies beside the audio in a folder. A file that was chosen by itself is always tried.
const NOT_AUDIO = /(^|\/)(\.[^.]|__MACOSX\/|@eaDir\/)|\.(bmp|csv|cue|db|gif|html?|ini|jpe?g|json|log|lrc|m3u8?|md5|nfo|pdf|pls|png|sfv|txt|webp|xml)$/i;
const OUTCOMES = { added: "added", known: "already there", failed: "failed", skipped: "skipped as not audio" };

const waiting = [];
const running = new Set();
let counts = {};
let about;

const unfinished = () => [...running, ...waiting];

function count(outcome) {
  counts[outcome] = (counts[outcome] ?? 0) + 1;
}

function showProgress() {
  const left = unfinished().length;
  const done = Object.entries(OUTCOMES).filter(([name]) => counts[name]).map(([name, text]) => `${counts[name]} ${text}`);
  const finished = Object.values(counts).reduce((sum, x) => sum + x, 0);
  byId("upload-summary").textContent = dotted(left && `Uploading ${counted(left, "file")}`, ...done);
  Object.assign(byId("upload-progress"), { max: finished + left || 1, value: finished, hidden: !left });
  byId("upload-clear").hidden = left > 0;
  byId("upload-box").hidden = !left && !finished;
}

async function send(file) {
  if (file.size > about.max_bytes) throw new Error(`it is larger than the limit of ${about.max_bytes / 2 ** 20} MiB`);
  await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(new Error("the browser cannot read it")));
  const path = withQuery("/tracks", { name: file.name });
  if (!about.uploads_by_s3) {
    return request(path, { method: "POST", headers: { "Content-Type": "application/octet-stream" }, body: file });
  }
  const { upload, url, fields } = await get("/uploads", { method: "POST" });
  const form = new FormData();
  for (const [name, value] of Object.entries({ ...fields, file })) form.append(name, value);
  if (!(await fetch(url, { method: "POST", body: form })).ok) throw new Error("S3 refused it");
  return request(path, { method: "POST", json: { upload } });
}

function fail(name, error) {
  count("failed");
  byId("uploads").append(element("li", "problem", `${name}: ${error.message}`));
}

async function uploadNext() {
  if (!waiting.length || running.size >= PARALLEL_UPLOADS) return;
  const file = waiting.shift();
  running.add(file);
  try {
    const { answer: track, status } = await send(file);
    count(status === 201 ? "added" : "known");
    if (status !== 201) {
      const link = button("link", () => openTrack(track.id), trackTitle(track));
      byId("uploads").append(element("li", "", `${file.name} is already there, as `, link));
    }
    trackAdded(track, { mayOpen: unfinished().length === 1 });
  } catch (error) {
    fail(file.name, error);
  }
  running.delete(file);
  showProgress();
  uploadNext();
}

// `path` is given for a file that was found in a folder.
function enqueue(file, path = "") {
  if (NOT_AUDIO.test(path)) count("skipped");
  else waiting.push(file);
  uploadNext();
  showProgress();
}

async function enqueueEntry(entry, path = "") {
  try {
    if (entry.isFile) return enqueue(await new Promise((...settle) => entry.file(...settle)), path);
    const reader = entry.createReader();
    const nextBatch = () => new Promise((...settle) => reader.readEntries(...settle));
    for (let batch; (batch = await nextBatch()).length; ) {
      for (const child of batch) await enqueueEntry(child, `${path}/${child.name}`);
    }
    if (!path && byId("upload-box").hidden) notify(`The folder ${entry.name} holds no files.`);
  } catch {
    fail(entry.name, new Error("the browser cannot read it"));
    showProgress();
  }
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type !== "drop") return;
  if (readAddress().path[0] !== "library") document.querySelector("nav [data-view=library]").click();
  for (const item of [...event.dataTransfer.items].filter((x) => x.kind === "file")) {
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) enqueueEntry(entry);
    else enqueue(item.getAsFile());
  }
}

export function acceptUploads(aboutServer) {
  about = aboutServer;
  byId("limits").textContent = `Up to ${about.max_bytes / 2 ** 20} MiB and ${about.max_seconds / 60} minutes each`;
  for (const input of [byId("files"), byId("folder")]) {
    input.onchange = () => {
      for (const file of input.files) enqueue(file, file.webkitRelativePath);
      input.value = "";
    };
  }
  for (const kind of ["dragover", "dragleave", "drop"]) document.addEventListener(kind, onDrag);
  byId("upload-clear").onclick = () => {
    counts = {};
    byId("uploads").replaceChildren();
    showProgress();
  };

  // Leaving the page ends its uploads. Ask first, and afterwards say which files were cut off.
  addEventListener("beforeunload", (event) => {
    if (unfinished().length) event.preventDefault();
  });
  addEventListener("pagehide", () => sessionStorage.setItem("cut-off", JSON.stringify(unfinished().map((x) => x.name))));
  for (const name of JSON.parse(sessionStorage.getItem("cut-off") ?? "[]")) {
    fail(name, new Error("the page was left during its upload; drop it again"));
  }
  showProgress();
}
