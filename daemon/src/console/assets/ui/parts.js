// Small pieces that pages are made of.

import { code, h } from './dom.js';
import { capital } from './format.js';

export const brand = () => h('div.brand', h('img', { src: '/assets/icon.svg', alt: '' }), 'Toolgate');

export const pageHeader = (title, summary, ...actions) =>
  h('header.page-header', h('div', h('h1', title), h('p.muted', summary)), h('div.row', actions));

/** `word` is a status, an action or a state; it picks the colour. */
export const badge = (word, label = capital(word)) => h('span.badge', { 'data-word': word }, label);

/** `tone` is `info`, `warn` or `error`. */
export const notice = (tone, text, ...actions) =>
  h(
    `div.notice.${tone}`,
    { role: tone === 'info' ? 'note' : 'alert' },
    h('div', text),
    actions.length > 0 && h('div.row', actions),
  );

export const card = (title, actions, ...body) =>
  h('section.card', { 'aria-label': title }, h('header', h('h2', title), h('div.row', actions)), body);

export const empty = (title, advice, ...extra) => h('div.empty', h('strong', title), h('p', advice), extra);

/** Labelled values. Those that are missing are left out. */
export const facts = (pairs) =>
  h(
    'dl.facts',
    Object.entries(pairs).map(([label, value]) => (value || value === 0) && [h('dt', label), h('dd', value)]),
  );

export const subject = (agent) => (agent === '*' ? h('span.muted', 'Every agent') : code(agent));

export function toast(text, tone = 'info') {
  const element = document.getElementById('toasts').appendChild(h(`div.toast.${tone}`, text));
  setTimeout(() => element.remove(), tone === 'error' ? 10_000 : 4000);
}
