// Overview: what the org's agents did in a period, and the mode.

import { get, put } from '../api.js';
import { app, href, inOrg, needsWrite, query } from '../app.js';
import { asNumber } from '../json.js';
import { chart, stack, total } from '../ui/chart.js';
import { confirmDialog } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { button, select } from '../ui/form.js';
import { PERIODS, STATUSES, hoursAgo, number, plural } from '../ui/format.js';
import { badge, card, empty, pageHeader } from '../ui/parts.js';
import { liveView } from '../ui/poll.js';

const TOP = 7;
const MODES = {
  enforce: { meaning: 'Tool and host rules refuse what they deny.', other: 'monitor' },
  monitor: {
    meaning:
      'Tool and host rules record what they would refuse, and refuse nothing. Call blocking and the address check stay on.',
    other: 'enforce',
  },
};

export async function overview({ params, signal }) {
  const period = select(PERIODS, {
    'aria-label': 'Period',
    value: Object.hasOwn(PERIODS, params.hours) ? params.hours : 24,
  });
  const bar = ({ mode }) => h('section.card.mode-bar', { 'aria-label': 'Mode' }, modeBar(mode, modeView.refresh));
  const modeView = liveView(signal, 2000, () => get(inOrg('mode')), bar);
  const load = async (hours) => [await get(`${inOrg('stats')}?${query({ since: hoursAgo(hours) })}`), hours];
  // Each answer costs the daemon a pass over the two ends of the period.
  const figures = liveView(
    signal,
    10_000,
    () => load(period.value),
    (loaded) => statsView(...loaded),
  );
  period.addEventListener('change', () => {
    history.pushState(null, '', href('overview', { hours: period.value }));
    figures.refresh();
  });

  await Promise.all([modeView.refresh(), figures.refresh()]);
  return [pageHeader('Overview', `Tool calls in the org “${app.org}”.`, period), modeView.elements, figures.elements];
}

function modeBar(mode, refresh) {
  const { meaning, other } = MODES[mode];
  const change = () =>
    confirmDialog(`Switch ${app.org} to ${other} mode?`, MODES[other].meaning, 'Switch', () =>
      put(inOrg('mode'), { mode: other }).then(refresh),
    );
  return [
    badge(mode, mode === 'enforce' ? 'Enforcing' : 'Monitoring'),
    h('p', meaning),
    button(`Switch to ${other}`, change, needsWrite()),
  ];
}

function statsView(stats, hours) {
  const records = (filter) => href('activity', { kind: 'call', hours, ...filter });
  const tile = (label, value, note, filter) =>
    h('a.card.tile', { href: records(filter) }, h('span.muted', label), h('strong', value), h('small', note));
  const key = (status) => [h('span.key', { 'data-word': status }), STATUSES[status]];
  const notes = {
    completed: 'ran and succeeded',
    failed: 'ran and went wrong',
    denied: 'by policy',
    blocked: 'by call blocking',
  };
  // Rounded down: one failure must not read as 100%.
  const rate =
    stats.success_rate === null ? '—' : `${(Math.floor(asNumber(stats.success_rate) * 1000 + 1e-9) / 10).toFixed(1)}%`;
  const aside = (count, word, text, filter) => count > 0 && h('a', { href: records(filter) }, badge(word, text));
  const asides = [
    aside(stats.monitored, 'monitor', `${plural(stats.monitored, 'call')} ran only because of monitor mode`, {
      monitored: 'true',
      ran: 'true',
    }),
    aside(stats.withdrawn, 'withdrawn', `${plural(stats.withdrawn, 'call')} withdrawn while waiting`, {
      withdrawn: 'true',
    }),
    aside(stats.denied_requests, 'denied', `${plural(stats.denied_requests, 'request')} denied unread`, {
      kind: 'request',
      status: 'denied',
    }),
    aside(
      stats.monitored_requests,
      'monitor',
      `${plural(stats.monitored_requests, 'request')} passed only because of monitor mode`,
      { kind: 'request', monitored: 'true' },
    ),
  ].filter(Boolean);
  const noCalls = empty(
    'No tool calls in this period',
    'Start an agent through Toolgate, and its calls appear here.',
    h('pre', 'toolgatectl run -- YOUR-AGENT'),
  );
  return [
    h('div.tiles', [
      tile('Calls', number(stats.calls), PERIODS[hours].toLowerCase()),
      tile('Success rate', rate, 'of the calls that ran', { ran: 'true' }),
      Object.keys(STATUSES).map((status) =>
        tile(key(status), number(stats[status]), notes[status], { status, withdrawn: 'false' }),
      ),
    ]),
    asides.length > 0 && h('div.row.asides', asides),
    card(
      'Calls over time',
      Object.keys(STATUSES).map((status) => h('span.legend', key(status))),
      stats.calls > 0 ? chart(stats) : noCalls,
    ),
    stats.calls > 0 &&
      h('div.thirds', [
        ranking('Top tools', stats.tools, (exact_tool) => records({ exact_tool })),
        ranking('Top agents', stats.agents, (agent) => records({ agent })),
        ranking('Top hosts', stats.hosts, (host) => records({ host })),
      ]),
  ];
}

function ranking(title, tallies, linkTo) {
  const rows = tallies.slice(0, TOP).map((tally) => {
    const breakdown = Object.entries(STATUSES)
      .map(([status, label]) => `${label} ${number(tally[status])}`)
      .join(', ');
    const name = tally.name !== '(other)' ? h('a', { href: linkTo(tally.name) }, code(tally.name)) : code(tally.name);
    return h(
      'li',
      { title: breakdown },
      name,
      h('span.number', number(total(tally))),
      stack(tally, 'width', total(tallies[0])),
    );
  });
  return card(title, null, rows.length > 0 ? h('ol.ranking', rows) : h('p.muted.padded', 'None in this period.'));
}
