// Builds elements. A string only ever becomes a text node, so nothing that an agent sends can be markup.

/** Runs of characters that show as nothing, as a space, or that reorder their neighbours. */
export const UNSEEN = /(?:(?![ \n])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+/gu;
/** In a name, a line break or a space at either end would also go unnoticed. */
const UNSEEN_IN_NAME = new RegExp(`${UNSEEN.source}|\\n|^ | $`, 'gu');

/** `h('td.number', { title: 'Calls' }, 12)`. The attributes are optional; `on…` ones are listeners. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  const { value, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, setting] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), setting);
    else if (setting !== false && setting != null) element.setAttribute(name, setting === true ? '' : setting);
  }
  if (classes.length) element.classList.add(...classes);
  fill(element, rest);
  if (value != null) element.value = value;
  return element;
}

/** Replaces the children. Lists are flattened; null, false and '' are left out. */
export function fill(element, ...children) {
  const nodes = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) nodes.append(child);
    else if (child || child === 0) nodes.append(revealed(String(child), UNSEEN));
  }
  element.replaceChildren(nodes);
}

/** A tool, host, rule or agent name. */
export const code = (name) =>
  name ? h('code', { title: name.length > 24 && name }, revealed(name, UNSEEN_IN_NAME)) : h('span.muted', '—');

function revealed(text, unseen) {
  const nodes = document.createDocumentFragment();
  let done = 0;
  for (const { 0: run, index } of text.matchAll(unseen)) {
    const mark = Object.assign(document.createElement('span'), {
      className: 'unseen',
      title: 'An invisible character',
    });
    mark.textContent = [...run]
      .map((c) => `U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}`)
      .join(' ');
    nodes.append(text.slice(done, index), mark);
    done = index + run.length;
  }
  nodes.append(text.slice(done));
  return nodes;
}

/** Makes `parent` hold one element for each item. Those that stay are not touched, so focus and typing survive. */
export function keyedList(parent, keyOf, render) {
  let shown = new Map();
  return (items) => {
    const next = new Map(items.map((item) => [keyOf(item), shown.get(keyOf(item)) ?? render(item)]));
    for (const [key, element] of shown) if (!next.has(key)) element.remove();
    [...next.values()].forEach((element, index) => {
      if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
    });
    shown = next;
  };
}

/** Skips a redraw whose data is the same as last time. */
export function whenChanged(draw) {
  let last;
  return (...data) => {
    const now = JSON.stringify(data);
    if (now !== last) draw(...data);
    last = now;
  };
}

/** After a redraw, the control in the same place has the focus. */
export function keepingFocus(element, redraw) {
  const controls = () => [...element.querySelectorAll('button, input, a, [tabindex]')];
  const index = controls().indexOf(document.activeElement);
  redraw();
  controls()[index]?.focus({ preventScroll: true });
}
