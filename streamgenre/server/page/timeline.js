// A timeline with a scale, a legend, zoom, a tooltip and a selection, for a day or for a track.

import { band, fractionOf, lane, overlaps, placed, spanAt, totals } from "./charts.js";
import { element, fromTemplate, hideTooltip, showTooltip } from "./dom.js";
import { alarmName, clamp, duration, percent } from "./format.js";
import { swatch } from "./labels.js";

const FAULTS = ["noise", "silence", "unavailable"]; // a stream keeps its title through them
const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const TICK_PIXELS = 100;
const CAPTION_PIXELS = 56;
const DRAG_PIXELS = 6;
const MIN_VIEW_SECONDS = 10;
const WHEEL_MS = 200;
const KEY_STEP_SECONDS = 5;

export class Timeline {
  // `handlers` are onSeek(time), and optionally onSelect(span) and onZoom(view).
  constructor(container, handlers) {
    container.append(fromTemplate("timeline"));
    this.part = (name) => container.querySelector(`.${name}`);
    this.buttons = Object.fromEntries([...container.querySelectorAll("button")].map((x) => [x.name, x]));
    this.handlers = handlers;
    this.plot = this.part("plot");
    this.listen();
    new ResizeObserver(() => this.draw()).observe(this.plot);
  }

  // `data` is { start, end, segments, timeText(time) }. A day also has alarms, recorded, now and
  // utcOffset(time).
  show(data, view = data) {
    this.data = data;
    this.setView(view);
  }

  setView({ start, end }) {
    const length = Math.round(Math.min(Math.max(end - start, MIN_VIEW_SECONDS), this.data.end - this.data.start));
    const first = Math.round(clamp((start + end - length) / 2, this.data.start, this.data.end - length));
    this.view = { start: first, end: first + length };
    this.draw();
  }

  get isZoomed() {
    return this.view.start > this.data.start || this.view.end < this.data.end;
  }

  zoomTo(view) {
    this.setView(view);
    // A wheel zooms many times a second, and browsers limit how often the address may change.
    clearTimeout(this.zoomTimer);
    const report = () => this.handlers.onZoom?.(this.view);
    if (performance.now() - this.wheeledAt < WHEEL_MS) this.zoomTimer = setTimeout(report, WHEEL_MS);
    else report();
  }

  // Zooms about `time`, or else about what the user is most likely to be looking at.
  zoomBy(factor, time) {
    const { start, end } = this.view;
    const selected = this.selection && (this.selection.start + this.selection.end) / 2;
    const centre = time ?? [this.position, selected, this.data.now].find((x) => x > start && x < end) ?? (start + end) / 2;
    const before = time === undefined ? (factor * (end - start)) / 2 : factor * (centre - start);
    this.zoomTo({ start: centre - before, end: centre - before + factor * (end - start) });
  }

  panBy(share) {
    const shift = share * (this.view.end - this.view.start);
    this.zoomTo({ start: this.view.start + shift, end: this.view.end + shift });
  }

  setPosition(time) {
    this.position = time;
    if (!this.data) return;
    const playhead = this.part("playhead");
    playhead.hidden = time === null || !(time >= this.view.start && time <= this.view.end);
    playhead.style.left = `${100 * fractionOf(time, this.view)}%`;
    const shown = Math.floor(time ?? this.view.start);
    Object.assign(this.plot, {
      ariaValueMin: this.data.start, ariaValueMax: this.data.end, ariaValueNow: shown, ariaValueText: this.data.timeText(shown),
    });
  }

  setSelection(span) {
    this.selection = span;
    this.part("selected").hidden = !span || !overlaps(span, this.view);
    if (span) placed(this.part("selected"), span, this.view);
  }

  draw() {
    if (!this.data) return;
    const { data, view } = this;
    const segments = band(data.segments, view);
    if (data.now < view.end) segments.append(placed(element("div", "future"), { start: data.now, end: view.end }, view));
    segments.append(...this.captions());
    this.part("lanes").replaceChildren(...[
      data.alarms && lane("alarm", data.alarms, view),
      segments,
      data.recorded && lane("recorded", data.recorded, view),
    ].filter(Boolean));
    this.part("scale").replaceChildren(...this.ticks());
    this.part("legend").replaceChildren(...this.legend());
    this.part("range").textContent = `${data.timeText(view.start)} to ${data.timeText(view.end)}`;
    this.buttons.earlier.disabled = view.start <= data.start;
    this.buttons.later.disabled = view.end >= data.end;
    this.buttons.out.disabled = this.buttons.all.disabled = !this.isZoomed;
    this.buttons.in.disabled = view.end - view.start <= MIN_VIEW_SECONDS;
    this.setPosition(this.position ?? null);
    this.setSelection(this.selection);
  }

  captions() {
    const pixels = (x) => this.plotWidth * (fractionOf(x.end, this.view) - fractionOf(x.start, this.view));
    this.plotWidth = this.plot.clientWidth;
    return this.data.segments.filter((x) => pixels(x) > CAPTION_PIXELS)
      .map((x) => placed(element("div", "caption", element("span", "", (!FAULTS.includes(x.label) && x.title) || x.label)), x, this.view));
  }

  ticks() {
    const { data, view } = this;
    const least = ((view.end - view.start) * TICK_PIXELS) / Math.max(this.plotWidth, TICK_PIXELS);
    const step = TICK_STEPS.find((x) => x >= least) ?? TICK_STEPS.at(-1);
    const fine = Math.min(step, 900); // clocks change by whole quarter hours
    const ticks = [];
    for (let time = Math.ceil(view.start / fine) * fine; time <= view.end; time += fine) {
      if ((time + (data.utcOffset?.(time) ?? 0)) % step) continue;
      const text = data.timeText(time);
      const tick = element("span", "", element("span", "", data.utcOffset && step >= 60 ? text.slice(0, 5) : text));
      const pixel = fractionOf(time, view) * this.plotWidth;
      tick.className = pixel < 24 ? "first" : pixel > this.plotWidth - 24 ? "last" : "";
      tick.style.left = `${100 * fractionOf(time, view)}%`;
      ticks.push(tick);
    }
    return ticks;
  }

  legend() {
    const { data, view } = this;
    const shares = totals(data.segments, view);
    const whole = shares.reduce((sum, [, seconds]) => sum + seconds, 0);
    const key = (className, text) => element("li", "", element("span", `label ${className}`, text));
    return [
      ...shares.map(([label, seconds]) => element("li", "", swatch(label), element("span", "quiet", percent(seconds / whole)))),
      Math.min(view.end, data.now) - view.start - whole > 30 && key("key-gap", "not monitored"),
      data.alarms?.some((x) => overlaps(x, view)) && key("key-alarm", "alarm"),
      data.recorded?.some((x) => overlaps(x, view)) && key("key-recorded", "audio is recorded"),
    ].filter(Boolean);
  }

  timeAt(event) {
    const box = this.plot.getBoundingClientRect();
    return this.view.start + clamp((event.clientX - box.left) / box.width, 0, 1) * (this.view.end - this.view.start);
  }

  describe(event) {
    const { data } = this;
    const time = this.timeAt(event);
    const segment = spanAt(data.segments, time);
    const slack = (3 * (this.view.end - this.view.start)) / this.plotWidth;
    const alarms = data.alarms?.filter((x) => overlaps(x, { start: time - slack, end: time + slack })) ?? [];
    showTooltip(event, element("strong", "", data.timeText(time)),
      segment ? swatch(segment.label, `${segment.label}, ${duration(segment.end - segment.start)}`) : time < data.now && "Not monitored",
      segment?.title,
      ...alarms.map((x) => element("span", "problem", `${alarmName(x.kind)}, ${duration(x.end - x.start)}`)));
  }

  listen() {
    const { plot, buttons, handlers } = this;
    let press = null;
    plot.onpointerdown = (event) => {
      if (event.button) return;
      press = { x: event.clientX, time: this.timeAt(event), before: this.selection };
      plot.setPointerCapture(event.pointerId);
    };
    plot.onpointermove = (event) => {
      if (press && handlers.onSelect && Math.abs(event.clientX - press.x) > DRAG_PIXELS) press.dragging = true;
      if (!press?.dragging) return this.describe(event);
      const [start, end] = [press.time, this.timeAt(event)].map(Math.round).sort((a, b) => a - b);
      this.setSelection({ start, end });
      showTooltip(event, `${this.data.timeText(start)} to ${this.data.timeText(end)}`, duration(end - start));
    };
    plot.onpointerup = (event) => {
      if (press?.dragging) handlers.onSelect(this.selection);
      else if (press) {
        handlers.onSeek(this.timeAt(event));
        this.describe(event);
      }
      press = null;
    };
    plot.onpointercancel = () => {
      if (press) this.setSelection(press.before);
      press = null;
    };
    plot.onpointerleave = hideTooltip;
    plot.addEventListener("wheel", (event) => {
      const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (!(event.ctrlKey || sideways)) return; // a plain wheel scrolls the page
      event.preventDefault();
      this.wheeledAt = performance.now();
      if (sideways) this.panBy(event.deltaX / this.plotWidth);
      else this.zoomBy(1.5 ** clamp(event.deltaY / 30, -1, 1), this.timeAt(event));
    }, { passive: false });
    plot.onkeydown = (event) => {
      const seek = (step) => handlers.onSeek(clamp((this.position ?? this.view.start) + step, this.data.start, this.data.end - 1));
      const action = {
        ArrowLeft: () => seek(-KEY_STEP_SECONDS), ArrowRight: () => seek(KEY_STEP_SECONDS), Enter: () => seek(0),
        "+": buttons.in.onclick, "-": buttons.out.onclick,
      }[event.key];
      if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
      event.preventDefault();
      action();
    };
    buttons.in.onclick = () => this.zoomBy(1 / 3);
    buttons.out.onclick = () => this.zoomBy(3);
    buttons.earlier.onclick = () => this.panBy(-0.5);
    buttons.later.onclick = () => this.panBy(0.5);
    buttons.all.onclick = () => this.zoomTo(this.data);
  }
}
