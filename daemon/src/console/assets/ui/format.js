// Numbers, times and the API's words, as people read them.

import { asNumber } from '../json.js';

export const STATUSES = { completed: 'Completed', failed: 'Failed', denied: 'Denied', blocked: 'Blocked' };
export const SURFACES = { mcp: 'MCP', a2a: 'A2A', builtin: 'Built-in', model: 'Model' };

export const number = (value) => asNumber(value).toLocaleString('en-US');
export const cost = ({ cost, answers }) => (cost !== null ? asNumber(cost).toFixed(4) : answers > 0 ? 'No price' : '—');
export const tokens = (usage) =>
  `${number(usage.input_tokens)} in (${number(usage.cached_tokens)} cached), ${number(usage.output_tokens)} out`;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
export const capital = (word) => word[0].toUpperCase() + word.slice(1);

const two = (value) => String(value).padStart(2, '0');

/** The browser's local time, as `2026-01-31 14:05:09`. */
export function dateTime(timestamp) {
  const at = new Date(timestamp);
  const time = [at.getHours(), at.getMinutes(), at.getSeconds()].map(two).join(':');
  return `${at.getFullYear()}-${two(at.getMonth() + 1)}-${two(at.getDate())} ${time}`;
}

export const date = (timestamp) => dateTime(timestamp).slice(0, 10);

/** Without the date if that is today. */
export const recentTime = (timestamp) => dateTime(timestamp).replace(`${date(Date.now())} `, '');

export function timeLeft(timestamp) {
  const seconds = Math.max(0, Math.round((new Date(timestamp) - Date.now()) / 1000));
  return `${Math.floor(seconds / 60)}:${two(seconds % 60)}`;
}

export const PERIODS = { 1: 'Last hour', 24: 'Last 24 hours', 168: 'Last 7 days', 720: 'Last 30 days' };
export const hoursAgo = (hours) => new Date(Date.now() - hours * 3_600_000).toISOString();

/** A rule name suggested by some text. */
export const slug = (text) =>
  text
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 48)
    .replace(/^-|-$/g, '');
