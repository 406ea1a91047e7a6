// Keeps what is typed into a line's forms over a reload, together with what the page showed when
// the typing began. The server needs that to tell this person's changes from another tab's.

const FORMS = "#line-list form[id]";
const key = (form) => `draft ${location.pathname} ${form.id}`;
const load = (form) => JSON.parse(sessionStorage.getItem(key(form))) ?? { typed: {}, shown: {} };
const save = (form, draft) => sessionStorage.setItem(key(form), JSON.stringify(draft));

document.addEventListener("input", ({ target: { form, name, value } }) => {
  if (!form?.matches(FORMS)) return;
  const draft = load(form);
  draft.typed[name] = value;
  for (const hidden of ["seen", `old_${name}`]) draft.shown[hidden] ??= form.elements[hidden]?.value;
  save(form, draft);
});

document.addEventListener("formdata", ({ target: form, formData }) => {
  if (!form.matches(FORMS)) return;
  const draft = load(form);
  for (const [name, value] of Object.entries(draft.shown)) formData.set(name, value);
  // If this is refused for another tab's correction, the person has then seen it.
  delete draft.shown.seen;
  save(form, draft);
});

document.addEventListener("reset", ({ target }) => sessionStorage.removeItem(key(target)));

for (const form of document.querySelectorAll(FORMS)) {
  for (const [name, value] of Object.entries(load(form).typed)) {
    if (!form.elements[name]) continue;
    form.elements[name].value = value;
    form.closest("details").open = true;
  }
}
