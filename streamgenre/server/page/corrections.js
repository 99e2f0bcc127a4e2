// Correcting a label, and the Corrections view, which lists and undoes corrections.

import { addressOf } from "./address.js";
import { get, request, withQuery } from "./api.js";
import { button, byId, element, fromTemplate, notify, showProblem, updateList } from "./dom.js";
import { dotted, duration, position } from "./format.js";
import { swatch } from "./labels.js";
import { play, stop } from "./player.js";

const PAGE_SIZE = 100;
let shownRows = PAGE_SIZE;

// Adds labels to those that the form suggests.
export function suggestLabels(labels) {
  const known = new Set([...byId("labels").options].map((option) => option.value));
  byId("labels").append(...[...new Set(labels)].filter((x) => !known.has(x)).map((x) => new Option(x, x)));
}

async function undo(correction) {
  try {
    await request(`/corrections/${correction.id}`, { method: "DELETE" });
  } catch (error) {
    if (error.status !== 404) throw error;
  }
  stop(correction.id);
  notify("The correction was undone.");
}

export class CorrectionForm {
  constructor(container) {
    container.append(fromTemplate("correction-form"));
    this.form = container.querySelector("form");
    this.saved = container.querySelector(".saved");
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.save().catch(showProblem);
    };
    this.saved.lastElementChild.onclick = () => undo(this.correction).then(() => this.showSaved(null), showProblem);
  }

  // `target` is { track }, or { source, start, end }, or null if there is nothing to correct.
  async show(target) {
    if (JSON.stringify(target) !== JSON.stringify(this.target)) {
      this.form.reset();
      this.showSaved(null);
    }
    this.target = target;
    for (const control of this.form.elements) control.disabled = !target;
    if (!target) return;
    const found = await get(withQuery("/corrections", target)).catch(() => null); // saving reports it
    if (found && target === this.target) this.showSaved(found.corrections[0]);
  }

  showSaved(correction) {
    this.correction = correction;
    this.saved.hidden = !correction;
    if (correction) this.saved.firstElementChild.replaceChildren("Corrected to ", swatch(correction.label));
  }

  async save() {
    const { target } = this;
    const submit = this.form.querySelector("button");
    submit.disabled = true;
    try {
      const correction = await get("/corrections", { method: "POST", json: { ...target, label: this.form.elements.label.value } });
      suggestLabels([correction.label]);
      notify(`Saved as ${correction.label}.`);
      if (target === this.target) this.showSaved(correction);
    } finally {
      submit.disabled = !this.target;
    }
  }
}

function row(correction) {
  const { id, source, track, start, end, local_start: local } = correction;
  const title = [correction.artist, correction.title].filter(Boolean).join(" - ") || source;
  const origin = element("a", "", source ? `${source}, ${local.slice(0, 19).replace("T", " ")}` : "Library");
  origin.href = source
    ? addressOf(["day", source, local.slice(0, 10)], { select: `${start}-${end}` })
    : addressOf(["library"], { track });
  const item = { id, title, url: correction.playback_url, start: 0, describe: (time) => dotted(position(time), correction.label) };
  return element("li", "row",
    element("span", "what", title, element("span", "quiet", origin, ` · ${duration(end - start)}`)),
    element("span", "change", element("s", "quiet", correction.predicted), swatch(correction.label)),
    button("", () => play(item), "Listen"),
    button("", () => undo(correction).then(showCorrections, showProblem), "Undo"));
}

export async function showCorrections() {
  try {
    const { corrections, total, labels, command } = await get(withQuery("/corrections", { limit: shownRows }));
    byId("train-command").textContent = command;
    updateList(byId("correction-list"), corrections, (x) => x.id + x.label, row);
    byId("more-corrections").hidden = corrections.length >= total;
    suggestLabels(labels);
  } catch (error) {
    showProblem(error);
  }
}

byId("more-corrections").onclick = () => {
  shownRows += PAGE_SIZE;
  showCorrections();
};
