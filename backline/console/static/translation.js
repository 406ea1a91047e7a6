// Messages in the page's language, from the same catalogues as the page.

import messages from "/messages.js";

const fill = (text, values) => text.replace(/\{(\w+)\}/g, (field, name) => values[name] ?? field);

export const _ = (text, values = {}) => fill(messages[text] ?? text, values);

export const ngettext = (singular, plural, n, values = {}) =>
  fill(messages[singular] ?? (n === 1 ? singular : plural), { n, ...values });
