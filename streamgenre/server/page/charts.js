// The parts that charts share. A span is { start, end } in seconds, and a segment also has a label.

import { button, element, hideTooltip, showTooltip } from "./dom.js";
import { clamp, duration, percent } from "./format.js";
import { colourOf, coloured, swatch } from "./labels.js";

const SVG = "http://www.w3.org/2000/svg";
const NOT_GENRES = ["unknown", "speech", "noise", "silence", "unavailable"];

export const overlaps = (span, other) => span.end > other.start && span.start < other.end;
export const spanAt = (spans, time) => spans.findLast((span) => span.start <= time && time < span.end);
export const fractionOf = (time, view) => clamp((time - view.start) / (view.end - view.start), 0, 1);

export function placed(node, span, view) {
  const left = fractionOf(span.start, view);
  node.style.left = `${100 * left}%`;
  node.style.width = `${100 * (fractionOf(span.end, view) - left)}%`;
  return node;
}

// Segments as a coloured band. One path for each label keeps a day of thousands quick to draw.
export function band(segments, view) {
  const outlines = new Map();
  for (const segment of segments.filter((x) => overlaps(x, view))) {
    const [left, right] = [segment.start, segment.end].map((time) => (1000 * fractionOf(time, view)).toFixed(2));
    outlines.set(segment.label, `${outlines.get(segment.label) ?? ""}M${left} 0H${right}V1H${left}z`);
  }
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 1000 1");
  svg.setAttribute("preserveAspectRatio", "none");
  for (const [label, outline] of outlines) {
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("d", outline);
    path.style.fill = colourOf(label);
  }
  return element("div", "band", svg);
}

// Spans as a thin row of marks, each wide enough to see however short it is.
export function lane(className, spans, view) {
  const marks = spans.filter((x) => overlaps(x, view)).map((span) => placed(element("i"), span, view));
  return element("div", `lane ${className}`, ...marks);
}

// The seconds of each label in the view, in the reports' order: genres by name, then the rest.
export function totals(segments, view) {
  const seconds = new Map();
  for (const { start, end, label } of segments.filter((x) => overlaps(x, view))) {
    seconds.set(label, (seconds.get(label) ?? 0) + Math.min(end, view.end) - Math.max(start, view.start));
  }
  return [...seconds].sort(([a], [b]) => NOT_GENRES.indexOf(a) - NOT_GENRES.indexOf(b) || (a < b ? -1 : 1));
}

// A column for each hour, stacked in the order of `labels`. An hour is a span with `seconds`.
export function hourColumns(hours, labels, timeText, onClick) {
  return hours.map((hour) => {
    const name = `${timeText(hour.start).slice(0, 5)} to ${timeText(hour.end).slice(0, 5)}`;
    const length = Object.values(hour.seconds).reduce((sum, x) => sum + x, 0);
    const shares = labels.filter((label) => hour.seconds[label] > 0).map((label) => [label, hour.seconds[label]]);
    const lines = shares.map(([label, seconds]) => `${label === "gap" ? "not monitored" : label} ${percent(seconds / length)}, ${duration(seconds)}`);
    const stack = element("span", "stack", ...shares.map(([label, seconds]) => {
      const part = label === "gap" ? element("i", "gap") : coloured(element("i"), label);
      part.style.height = `${(100 * seconds) / length}%`;
      return part;
    }));
    const column = button("hour", () => onClick(hour), stack, element("span", "", name.slice(0, 2)));
    column.ariaLabel = [name, ...lines].join("; ");
    column.onpointermove = (event) => {
      const swatches = shares.map(([label], index) => (label === "gap" ? lines[index] : swatch(label, lines[index]))).reverse();
      showTooltip(event, element("strong", "", name), ...swatches, !shares.length && "Not monitored");
    };
    column.onpointerleave = hideTooltip;
    return column;
  });
}

// A row of a list of spans: when, what, a label and how long.
export function spanRow(span, when, what, label, onClick) {
  return element("li", "", button("row", onClick,
    element("span", "when", when), element("span", "what", what), label,
    element("span", "length quiet", duration(span.end - span.start))));
}
