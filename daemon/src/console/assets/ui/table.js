// Tables. A column is `{ title, cell(row), sort?(row), class? }`.

import { fill, h, keepingFocus, whenChanged } from './dom.js';
import { button, input } from './form.js';
import { number } from './format.js';
import { empty } from './parts.js';
import { poll } from './poll.js';

const PAGE_ROWS = 50;
const collator = new Intl.Collator('en', { numeric: true });

const heading = (column, content = column.title) =>
  h('th', { scope: 'col', class: column.class }, column.class === 'actions' ? h('span.unshown', 'Actions') : content);

export const tableRow = (columns, row, attributes = {}) =>
  h(
    'tr',
    attributes,
    columns.map((column) => h('td', { class: column.class, 'data-title': column.title }, column.cell(row))),
  );

export const tableAround = (columns, body, headings = columns.map((column) => heading(column))) =>
  h('div.scroll', h('table', h('thead', h('tr', headings)), body));

export const table = (columns, rows) =>
  tableAround(
    columns,
    h(
      'tbody',
      rows.map((row) => tableRow(columns, row)),
    ),
  );

/**
 * A card with a table that is searched, sorted and paged, so that the page holds few rows however many there are.
 * `load` answers the rows, and `text(row)` what the search looks at. Call `reload` to fill it. It then follows
 * changes from elsewhere, until `signal` aborts.
 */
export function listing({ title, columns, load, text, whenEmpty, actions, search: initial, signal }) {
  let rows = [];
  let page = 0;
  let order = null;
  const body = h('tbody');
  const range = h('span.muted');
  const noMatch = empty('Nothing matches', 'Try fewer or shorter words.');
  const turnTo = (wanted) => {
    page = wanted;
    draw();
  };
  const search = input({
    type: 'search',
    placeholder: 'Search',
    'aria-label': `Search ${title}`,
    value: initial,
    oninput: () => turnTo(0),
  });
  const previous = button('Previous', () => turnTo(page - 1));
  const next = button('Next', () => turnTo(page + 1));
  const sortBy = (column) => {
    order = { column, sign: order?.column === column ? -order.sign : 1 };
    headings.forEach(
      (th, i) => (th.ariaSort = columns[i] === column ? (order.sign > 0 ? 'ascending' : 'descending') : null),
    );
    turnTo(0);
  };
  const headings = columns.map((column) =>
    heading(column, column.sort && h('button', { type: 'button', onclick: () => sortBy(column) }, column.title)),
  );
  const grid = tableAround(columns, body, headings);
  const footer = h('footer', range, h('div.row', previous, next));

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = rows.filter((row) => words.every((word) => text(row).toLowerCase().includes(word)));
    if (order) found.sort((a, b) => order.sign * collator.compare(order.column.sort(a), order.column.sort(b)));
    const pages = Math.ceil(found.length / PAGE_ROWS);
    page = Math.max(0, Math.min(page, pages - 1));
    const first = page * PAGE_ROWS;
    const shown = found.slice(first, first + PAGE_ROWS);
    keepingFocus(body, () =>
      fill(
        body,
        shown.map((row) => tableRow(columns, row)),
      ),
    );
    fill(range, `${number(first + 1)}–${number(first + shown.length)} of ${number(found.length)}`);
    previous.disabled = page === 0;
    next.disabled = page >= pages - 1;
    footer.hidden = pages <= 1;
    grid.hidden = found.length === 0;
    noMatch.hidden = found.length > 0 || rows.length === 0;
    whenEmpty.hidden = rows.length > 0;
    search.hidden = rows.length === 0;
  }

  const show = whenChanged((loaded) => {
    rows = loaded;
    draw();
  });
  let loads = 0;
  async function reload() {
    const turn = ++loads;
    const loaded = await load();
    if (turn === loads) show(loaded);
  }
  poll(signal, 2000, reload);

  return {
    element: h(
      'section.card',
      { 'aria-label': title },
      h('header', h('h2', title), h('div.row', search, actions)),
      grid,
      noMatch,
      whenEmpty,
      footer,
    ),
    reload,
  };
}

/** A button in a row. Screen readers hear which row it is for. */
export const rowButton = (label, name, action, attributes) =>
  button(label, action, { class: 'quiet', 'aria-label': `${label} ${name}`, ...attributes });
