// Who is signed in and where they are. The rights here only grey out buttons: the daemon decides.

export const app = { me: null, status: null, org: null, managed: false };

export const isGlobal = () => app.me.scope === null;
export const canWrite = () => app.me.permission === 'config:write';

/** Attributes for a control that changes something. */
export const needsWrite = () => (canWrite() ? {} : { disabled: true, title: 'Needs config:write' });
/** The same for one that changes rules, which a fleet may own. */
export const needsOwnRules = () =>
  app.managed ? { disabled: true, title: 'The fleet manages this org' } : needsWrite();
export const needsGlobalWrite = () =>
  canWrite() && isGlobal() ? {} : { disabled: true, title: 'Needs config:write with global scope' };

/** An admin route of the current org. */
export const inOrg = (...parts) => `/api/organizations/${[app.org, ...parts].map(encodeURIComponent).join('/')}`;

export const query = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => value));

/** The address of a page. It holds the org and the filters, so that it can be kept or passed on. */
export const href = (page, params) => `#/${page}?${query({ org: app.org, ...params })}`;

export function currentAddress() {
  const [page, search] = location.hash.slice('#/'.length).split('?');
  return { page, params: Object.fromEntries(new URLSearchParams(search)) };
}
