// The admin API.

import { parseExact } from './json.js';
import { endSession, sessionKey } from './session.js';

/** Answers `{ data, etag }`, or throws an error with the daemon's text and a `status`. `body` is JSON text. */
export async function send(method, path, body, headers = {}) {
  const key = sessionKey();
  const response = await fetch(path, {
    method,
    body,
    headers: { 'X-Toolgate-Session': key ?? '', ...(body && { 'Content-Type': 'application/json' }), ...headers },
  }).catch(() => {
    const unsure = method === 'GET' ? '' : ' Whether it took this is unknown.';
    throw new Error(`The daemon does not answer. Check that toolgated is running.${unsure}`);
  });
  const text = await response.text();
  const data = response.headers.get('Content-Type')?.includes('json') ? parseExact(text) : null;
  if (response.ok) return { data, etag: response.headers.get('ETag') };
  if (response.status === 401 && key && key === sessionKey()) endSession('Your session has ended.');
  throw Object.assign(new Error(data?.error ?? (text || response.statusText)), { status: response.status });
}

const verb = (method) => async (path, value) => (await send(method, path, JSON.stringify(value))).data;

export const get = verb('GET');
export const post = verb('POST');
export const put = verb('PUT');
export const patch = verb('PATCH');
export const remove = verb('DELETE');
