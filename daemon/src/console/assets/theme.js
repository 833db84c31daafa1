// Light, dark, or as the system says.

import { select } from './ui/form.js';

const chosen = () => localStorage.getItem('theme') ?? 'system';

export function applyTheme() {
  document.documentElement.dataset.theme = chosen();
}

export function themeSelect() {
  const onchange = ({ target }) => {
    localStorage.setItem('theme', target.value);
    applyTheme();
  };
  return select(
    { system: 'System', light: 'Light', dark: 'Dark' },
    { 'aria-label': 'Theme', value: chosen(), onchange },
  );
}
