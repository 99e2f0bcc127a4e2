// Requests to the server, and signing in. A request that needs a token waits for one, then repeats.

import { byId } from "./dom.js";

const form = byId("login");
let signingIn = null;

export class RequestError extends Error {
  // `status` is 0 if the server did not answer.
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const storedToken = () => sessionStorage.getItem("token") ?? localStorage.getItem("token");

function showForm(visible, wrong = false) {
  form.hidden = !visible;
  document.body.classList.toggle("signed-out", visible);
  byId("login-problem").hidden = !wrong;
  if (visible) form.elements.token.select();
}

function signIn(wrong) {
  sessionStorage.removeItem("token");
  localStorage.removeItem("token");
  document.title = "Sign in · streamgenre";
  showForm(true, wrong);
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      const token = form.elements.token.value.trim();
      // The server's token is printable ASCII, and a browser refuses to send some other letters.
      if (!/^[ -~]+$/.test(token)) return showForm(true, true);
      (form.elements.remember.checked ? localStorage : sessionStorage).setItem("token", token);
      signingIn = null;
      resolve();
    };
  });
}

export async function request(path, { timeoutMs, json, ...options } = {}) {
  if (json) Object.assign(options, { body: JSON.stringify(json), headers: { "Content-Type": "application/json" } });
  for (;;) {
    await signingIn;
    const token = storedToken();
    const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
    let response, text;
    try {
      response = await fetch(path, { ...options, headers, signal: timeoutMs && AbortSignal.timeout(timeoutMs) });
      text = await response.text();
    } catch {
      throw new RequestError("the service is not answering", 0);
    }
    if (response.status === 401) {
      if (token === storedToken()) signingIn ??= signIn(Boolean(token));
      continue;
    }
    if (!signingIn) showForm(false);
    const answer = response.headers.get("Content-Type")?.includes("json") && text ? JSON.parse(text) : {};
    if (response.ok) return { answer, status: response.status };
    throw new RequestError(answer.error ?? `the service answered ${response.status}`, response.status);
  }
}

export const get = async (path, options) => (await request(path, options)).answer;

export function withQuery(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== "" && value != null);
  return given.length ? `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(given)}` : path;
}
