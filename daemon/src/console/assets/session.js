// The half of a session that is not the cookie. Unlike a cookie, no other port of this host can read it.

const KEY = 'session-key';
let notify = () => {};

export const sessionKey = () => localStorage.getItem(KEY);
export const hasKey = () => sessionKey() !== null;

/** Takes the key from the page that a login link answered with, and drops the used link from the address bar. */
export function adoptKey() {
  const meta = document.querySelector(`meta[name=${KEY}]`);
  if (meta.content) {
    localStorage.setItem(KEY, meta.content);
    history.replaceState(null, '', `/${location.hash}`);
  }
  meta.remove();
}

export function endSession(why) {
  localStorage.removeItem(KEY);
  notify(why);
}

/** Also fires when another tab signs in or out. */
export function onSessionChange(listener) {
  notify = listener;
  addEventListener('storage', (event) => event.key === KEY && listener());
}
