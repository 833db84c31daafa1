// Fleet: the hosts that share their rules with this one.

import { get } from '../api.js';
import { app, isGlobal } from '../app.js';
import { code, h } from '../ui/dom.js';
import { dateTime, recentTime } from '../ui/format.js';
import { badge, card, empty, facts, notice, pageHeader } from '../ui/parts.js';
import { liveView } from '../ui/poll.js';
import { table } from '../ui/table.js';
import { managedNotice } from './policy.js';

/** Three of a host's heartbeats. */
const SILENT_MS = 90_000;

const COLUMNS = [
  { title: 'Host', cell: (host) => code(host.name) },
  { title: 'Group', cell: (host) => code(host.group) },
  { title: 'Rules of', cell: ({ serial }) => (serial ? dateTime(serial) : h('span.muted', 'None yet')) },
  { title: 'Version', cell: (host) => host.version },
  {
    title: 'Last heard',
    cell: (host) => [recentTime(host.last_heard), host.silent && [' ', badge('failed', 'Silent')]],
  },
  { title: 'Waiting', class: 'number', cell: (host) => host.waiting.length },
  {
    title: 'Refused bundle',
    cell: ({ refused }) => refused && h('div.clamp', badge('denied', 'Refused'), ' ', refused.reason),
  },
];

export async function fleet({ signal }) {
  const header = pageHeader(
    'Fleet',
    'Hosts that take their rules from NATS. Orders are signed, so only toolgatectl gives them.',
  );
  if (!app.status.fleet)
    return [
      header,
      h('div.card', empty('This host is in no fleet', 'A single host needs none. [fleet] in its config joins one.')),
    ];
  const own = liveView(
    signal,
    2000,
    async () => (await get('/api/status')).fleet,
    (it) => [
      it?.problem && notice('warn', `This host is cut off, and enforces the rules that it has: ${it.problem}`),
      it &&
        card(
          'This host',
          null,
          h('div.padded', facts({ Name: code(it.name), Group: code(it.group), Server: code(it.url) })),
        ),
    ],
  );
  const load = async () =>
    (await get('/api/fleet')).map((host) => ({ ...host, silent: Date.now() - new Date(host.last_heard) > SILENT_MS }));
  const hosts = isGlobal() && liveView(signal, 5000, load, (all) => card('Hosts', null, table(COLUMNS, all)));
  await own.refresh();
  if (hosts) hosts.refresh();
  return [
    header,
    managedNotice(),
    own.elements,
    hosts ? hosts.elements : notice('info', 'Listing the hosts needs global scope.'),
  ];
}
