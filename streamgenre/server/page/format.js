// Numbers, times and names as people read them.

const twoDigits = (number) => String(number).padStart(2, "0");

export const percent = (share) => (share > 0 && share < 0.005 ? "<1 %" : `${Math.round(100 * share)} %`);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const alarmName = (kind) => kind.charAt(0).toUpperCase() + kind.slice(1).replaceAll("_", " ");
export const trackTitle = (track) => track.title || track.file;

// A position in a track, such as 3:07 or 1:03:07.
export function position(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  return `${hours ? `${hours}:${twoDigits(minutes)}` : minutes}:${twoDigits(rest)}`;
}

// A length of time, such as "45 s", "3 min 7 s" or "2 h 5 min".
export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 60) return `${whole} s`;
  const [large, unit, small, smallUnit] = whole < 3600
    ? [whole / 60, "min", whole % 60, "s"]
    : [whole / 3600, "h", Math.floor(whole / 60) % 60, "min"];
  return `${Math.floor(large)} ${unit}${small ? ` ${small} ${smallUnit}` : ""}`;
}

// The station's time of day, whatever the browser's zone. Both arguments are in seconds.
export const timeOfDay = (timestamp, utcOffset) => new Date(1000 * (timestamp + utcOffset)).toISOString().slice(11, 19);

export function longDate(date) {
  return new Date(date).toLocaleDateString("en-GB", { dateStyle: "full", timeZone: "UTC" });
}
