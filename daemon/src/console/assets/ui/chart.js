// Calls over time, as stacked bars.

import { fill, h } from './dom.js';
import { STATUSES, dateTime, number } from './format.js';

export const total = (counts) => Object.keys(STATUSES).reduce((sum, status) => sum + counts[status], counts.withdrawn);

/** One segment for each status, in proportion. The style is set through the DOM, which the CSP allows. */
export function stack(counts, dimension, most) {
  const segments = Object.keys(STATUSES)
    .filter((status) => counts[status] > 0)
    .map((status) => {
      const segment = h('span', { 'data-word': status });
      segment.style.flexGrow = counts[status];
      return segment;
    });
  const element = h('div.stack', segments);
  element.style[dimension] = `${(100 * total(counts)) / most}%`;
  return element;
}

/** A round number that is no less than `value` and divides into four whole steps. */
function axisTop(value) {
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(value / 4)));
  return (
    4 *
    unit *
    [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((step) => Number.isInteger(step * unit) && 4 * step * unit >= value)
  );
}

export function chart({ series, bucket_seconds }) {
  const top = axisTop(Math.max(1, ...series.map(total)));
  const overDays = series.length * bucket_seconds > 2 * 86_400;
  const tick = ({ start }) => (overDays ? dateTime(start).slice(5, 10) : dateTime(start).slice(11, 16));
  const readout = h('div.readout', { 'aria-live': 'polite' });
  let selected = series.length;

  function select(index) {
    bars[selected]?.classList.remove('selected');
    selected = Math.max(0, Math.min(index, series.length - 1));
    bars[selected].classList.add('selected');
    const counts = Object.entries(STATUSES).map(([status, label]) => `${label} ${number(series[selected][status])}`);
    fill(readout, [dateTime(series[selected].start).slice(0, 16), ...counts].join(' · '));
  }

  const bars = series.map((bucket, index) =>
    h('div.bar', { onpointerenter: () => select(index) }, stack(bucket, 'height', top)),
  );
  const onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) select(selected + step);
  };
  const label = 'Calls over time. The left and right arrow keys read out each bar.';
  return h('div.chart', [
    h(
      'div.y-axis',
      [4, 3, 2, 1, 0].map((step) => h('span', number((top * step) / 4))),
    ),
    h('div.bars', { tabindex: 0, role: 'img', 'aria-label': label, onkeydown }, bars),
    h(
      'div.x-axis',
      [0, 1, 2, 3, 4].map((step) => h('span', tick(series[Math.round((step * (series.length - 1)) / 4)]))),
    ),
    readout,
  ]);
}
