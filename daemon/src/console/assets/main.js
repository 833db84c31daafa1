// Starts the console, or asks for a login.

import { get } from './api.js';
import { app } from './app.js';
import { adoptKey, hasKey, onSessionChange } from './session.js';
import { startShell } from './shell.js';
import { signIn } from './sign-in.js';
import { applyTheme } from './theme.js';
import { closeDialogs } from './ui/dialog.js';

const root = document.getElementById('app');
let running = new AbortController();

async function start(problem) {
  running.abort();
  running = new AbortController();
  const { signal } = running;
  closeDialogs();
  if (!hasKey()) return root.replaceChildren(signIn(problem));
  try {
    [app.me, app.status] = await Promise.all([get('/api/me'), get('/api/status')]);
    if (!signal.aborted) startShell(root, signal);
  } catch (error) {
    if (!signal.aborted) root.replaceChildren(signIn(error.message));
  }
}

applyTheme();
adoptKey();
// With no reload, so that a draft outlives the end of a session.
onSessionChange(start);
start();
