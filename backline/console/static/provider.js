// Choosing a service fills in its address and a model. The prices were those of the model before.

document.addEventListener("change", ({ target }) => {
  if (target.id !== "preset") return;
  const fields = { input_price: "", output_price: "", ...JSON.parse(target.selectedOptions[0].dataset.fields) };
  for (const [name, value] of Object.entries(fields)) {
    const input = target.form.elements[name];
    if (!input.disabled) input.value = value;
  }
});
