// Line icons on a 16 by 16 grid.

const PATHS = {
  overview: 'M2.5 13.5h11M4.5 11V7.5M8 11V3M11.5 11V6',
  activity: 'M1.5 8h3l2-5 3 10 2-5h3',
  policy: 'M2 4.5l1.2 1.2L5.5 3M2 11l1.2 1.2 2.3-2.7M8 4.5h6M8 11h6',
  agents: 'M3 5.5h10v8H3zM8 5.5v-3M6 9v1M10 9v1',
  registries: 'M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1',
  approvals: 'M8 7.5a2.5 2.5 0 100-5 2.5 2.5 0 000 5zM3 13.5c.4-2.4 2.4-3.7 5-3.7s4.6 1.3 5 3.7',
  blocking: 'M8 1.8l5.2 1.9v4c0 3.2-2.2 5.4-5.2 6.5-3-1.1-5.2-3.3-5.2-6.5v-4zM5.8 7.8h4.4',
  runs: 'M4.5 2.5l8 5.5-8 5.5z',
  usage: 'M8 2a6 6 0 106 6H8zM10.5 2v3.5H14',
  secrets: 'M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 015 0v2.5',
  fleet: 'M6 2h4v3.5H6zM1.5 10.5h4V14h-4zM10.5 10.5h4V14h-4zM8 5.5V8M3.5 10.5V8h9v2.5',
  up: 'M8 13V3M4 7l4-4 4 4',
  down: 'M8 3v10M4 9l4 4 4-4',
  open: 'M6 4l4 4-4 4',
};

export function icon(name) {
  const [svg, path] = ['svg', 'path'].map((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag));
  path.setAttribute('d', PATHS[name]);
  svg.setAttribute('viewBox', '0 0 16 16');
  svg.ariaHidden = 'true';
  svg.append(path);
  return svg;
}
