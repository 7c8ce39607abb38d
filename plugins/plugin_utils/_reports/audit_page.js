"use strict";
// The filter lives in the address, so that a filtered view can be shared.
const form = document.querySelector("form");
const fields = ["text", "status", "code", "change"].map((name) => form.elements[name]);
const rows = [...document.querySelectorAll("tbody tr")].map((row) => [row, row.textContent.toLowerCase()]);

function filter() {
  const [text, status, code, change] = fields.map((field) => field.value.trim());
  for (const [row, words] of rows) {
    row.hidden = !(
      words.includes(text.toLowerCase()) &&
      (!status || row.dataset.status === status) &&
      (!code || row.dataset.codes.split(" ").includes(code)) &&
      (!change || row.dataset.changes.split(" ").includes(change))
    );
  }
  form.elements.shown.value = `${rows.filter(([row]) => !row.hidden).length} of ${rows.length} shown`;
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  for (const field of fields) field.value = wanted.get(field.name) ?? "";
  filter();
}

form.addEventListener("input", () => {
  const chosen = fields.filter((field) => field.value).map((field) => [field.name, field.value]);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  filter();
});
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", followAddress);
followAddress();
