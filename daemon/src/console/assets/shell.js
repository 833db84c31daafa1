// The frame around every page: navigation, the org switcher and the daemon's health.

import { get, post } from './api.js';
import { app, canWrite, currentAddress, href, inOrg } from './app.js';
import { activity } from './pages/activity.js';
import { agents } from './pages/agents.js';
import { approvals } from './pages/approvals.js';
import { blocking, dropDraft } from './pages/blocking.js';
import { fleet } from './pages/fleet.js';
import { history } from './pages/history.js';
import { overview } from './pages/overview.js';
import { hostRules, toolMappings, toolRules } from './pages/policy.js';
import { registries } from './pages/registries.js';
import { runs } from './pages/runs.js';
import { secrets } from './pages/secrets.js';
import { usage } from './pages/usage.js';
import { endSession } from './session.js';
import { themeSelect } from './theme.js';
import { closeDialogs } from './ui/dialog.js';
import { fill, h, whenChanged } from './ui/dom.js';
import { button, field, options } from './ui/form.js';
import { icon } from './ui/icons.js';
import { badge, brand, notice } from './ui/parts.js';
import { poll } from './ui/poll.js';

const PAGES = new Map([
  ['overview', { title: 'Overview', render: overview }],
  ['activity', { title: 'Activity', render: activity }],
  ['policy', { title: 'Tool Policy', render: toolRules }],
  ['hosts', { title: 'Host rules', render: hostRules, under: 'policy' }],
  ['tools', { title: 'Tool kinds', render: toolMappings, under: 'policy' }],
  ['history', { title: 'History', render: history, under: 'policy' }],
  ['runs', { title: 'Runs', render: runs }],
  ['usage', { title: 'Usage', render: usage }],
  ['fleet', { title: 'Fleet', render: fleet }],
  ['secrets', { title: 'Secrets', render: secrets }],
  ['approvals', { title: 'Human in the loop', render: approvals }],
  ['blocking', { title: 'Call blocking', render: blocking }],
  ['agents', { title: 'Agents', render: agents }],
  ['registries', { title: 'Registries', render: registries }],
]);
const MENU = {
  Monitor: ['overview', 'activity', 'runs', 'usage', 'fleet'],
  Access: ['policy', 'agents', 'registries', 'secrets'],
  Security: ['approvals', 'blocking'],
};

export function startShell(root, signal) {
  const links = new Map(
    Object.values(MENU)
      .flat()
      .map((page) => [page, h('a', icon(page), PAGES.get(page).title)]),
  );
  const waiting = links.get('approvals').appendChild(h('span.count'));
  const orgs = h('select', { onchange: () => location.assign(href(currentAddress().page, { org: orgs.value })) });
  const health = h('div.health');
  const content = h('div.page');
  const main = h('main', { tabindex: -1 }, health, content);
  let showing = new AbortController();

  const showOrgs = whenChanged((names, org) => {
    fill(orgs, options(names));
    orgs.value = org;
  });
  const showHealth = whenChanged((unreachable, auditError, elsewhere) =>
    fill(
      health,
      unreachable && notice('error', unreachable),
      auditError && notice('error', `The audit trail cannot be written: ${auditError}`),
      elsewhere.map(([org, count]) =>
        notice('info', h('a', { href: href('approvals', { org }) }, `Calls wait in the org ${org}: ${count}`)),
      ),
    ),
  );
  const mode = h('div.mode');
  const showMode = whenChanged((word) => fill(mode, word === 'monitor' && badge('monitor', 'Monitor mode')));

  function showStatus(unreachable) {
    showOrgs(Object.keys(app.status.modes), app.org);
    showHealth(
      unreachable,
      app.status.audit_error,
      Object.entries(app.status.waiting).filter(([org]) => org !== app.org),
    );
    showMode(app.status.modes[app.org]);
    waiting.textContent = app.status.waiting[app.org] ?? '';
  }

  async function showPage() {
    showing.abort();
    showing = new AbortController();
    const pageSignal = AbortSignal.any([signal, showing.signal]);
    const { page: asked, params } = currentAddress();
    const name = PAGES.has(asked) ? asked : 'overview';
    const page = PAGES.get(name);
    closeDialogs('dialog:not([data-stays])');
    app.org = app.me.scope ?? params.org ?? 'default';
    for (const [target, link] of links) {
      link.href = href(target);
      link.ariaCurrent = target === (page.under ?? name) ? 'page' : null;
    }
    document.title = `${page.title} · Toolgate`;
    showStatus();
    fill(content, h('p.loading', 'Loading…'));
    const render = ({ managed }) => {
      app.managed = managed;
      return page.render({ params, signal: pageSignal });
    };
    const body = await get(inOrg())
      .then(render)
      .catch((error) => notice('error', error.message, button('Try again', showPage)));
    if (!pageSignal.aborted) fill(content, body);
  }

  fill(
    root,
    button('Skip to content', () => main.focus(), { class: 'skip' }),
    sidebar(links, field('Org', orgs), mode),
    main,
  );
  addEventListener('hashchange', showPage, { signal });
  showPage();
  catchFallingFocus(main, signal);

  const refresh = async () => {
    app.status = await get('/api/status');
    showStatus();
  };
  poll(signal, 2000, refresh, (error) => showStatus(error.message));
}

/** A control that is removed, hidden or disabled would leave the keyboard at the top of the document. */
function catchFallingFocus(main, signal) {
  let focused = null;
  document.addEventListener('focusin', ({ target }) => (focused = target), { signal });
  const observer = new MutationObserver(() => {
    const isGone = focused && (focused.disabled || !focused.checkVisibility());
    if (isGone && [document.body, focused].includes(document.activeElement)) main.focus({ preventScroll: true });
  });
  observer.observe(document.body, { subtree: true, childList: true, attributeFilter: ['disabled', 'hidden'] });
  signal.addEventListener('abort', () => observer.disconnect());
}

function sidebar(links, ...orgControls) {
  const signOut = async () => {
    await post('/logout');
    dropDraft();
    endSession();
  };
  const groups = Object.entries(MENU).map(([title, pages]) =>
    h(
      'div',
      { role: 'group', 'aria-label': title },
      h('div.group-title', title),
      pages.map((page) => links.get(page)),
    ),
  );
  return h('aside.sidebar', [
    brand(),
    h('div.org', orgControls),
    h('nav', { 'aria-label': 'Pages' }, groups),
    h('footer', [
      h(
        'div.who',
        h('strong', app.me.actor),
        h('span.muted', `${canWrite() ? 'Admin' : 'Read only'} · ${app.me.scope ?? 'all orgs'}`),
      ),
      h('div.row', themeSelect(), button('Sign out', signOut)),
    ]),
  ]);
}
