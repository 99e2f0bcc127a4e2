// Requests to the server. The token lasts as long as the tab.

export class Unauthorised extends Error {}

export function setToken(token) {
  sessionStorage.setItem("token", token);
}

export async function ask(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.status === 401) throw new Unauthorised("the API token is wrong");
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `the server answered ${response.status}`);
  return answer;
}

export async function upload(file, about) {
  if (file.size > about.max_bytes) throw new Error("it is larger than the limit");
  const path = `/tracks?${new URLSearchParams({ name: file.name })}`;
  const post = (type, body) => ask(path, { method: "POST", headers: { "Content-Type": type }, body });
  if (!about.uploads_by_s3) return post("application/octet-stream", file);

  const { upload, url, fields } = await ask("/uploads", { method: "POST" });
  const form = new FormData();
  for (const [name, value] of Object.entries({ ...fields, file })) form.append(name, value);
  if (!(await fetch(url, { method: "POST", body: form })).ok) throw new Error("S3 refused it");
  return post("application/json", JSON.stringify({ upload }));
}
