// What shows with no session.

import { send } from './api.js';
import { h } from './ui/dom.js';
import { field, form, input, submit } from './ui/form.js';
import { brand, notice } from './ui/parts.js';

export function signIn(problem) {
  document.title = 'Sign in · Toolgate';
  const token = input({ type: 'password', required: true });
  // The token buys a session and is not kept.
  const useToken = async () => {
    const wrong = new Error('That is not an admin token of this daemon. Check that it was copied whole.');
    if (!/^[!-~]+$/.test(token.value.trim())) throw wrong;
    const headers = { Authorization: `Bearer ${token.value.trim()}` };
    const { data } = await send('POST', '/api/console/login-link', undefined, headers).catch((error) => {
      throw [401, 403].includes(error.status) ? wrong : error;
    });
    const link = new URL(data.url);
    location.assign(link.pathname + link.search + location.hash);
  };
  return h('main.entrance', [
    brand(),
    h('h1', 'Sign in'),
    problem && notice('warn', problem),
    h('p', 'Run this on the host, and open the link that it prints:'),
    h('pre', 'toolgatectl console'),
    form(useToken, h('div.fields', field('Or use an admin token', token), submit('Sign in'))),
  ]);
}
