// Fetches the case from `oloproof collect`, so that it never passes through the workspace.
(async () => {
  const [content, choices, trouble] = ["content", "choices", "trouble"].map((id) => document.getElementById(id));
  document.onkeydown = (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    [...choices.elements].find((choice) => choice.dataset.key === event.key)?.click();
  };
  const { url, grant } = content.dataset;
  if (!url) return;
  try {
    const response = await fetch(`${url}/case`, { headers: { Authorization: `Bearer ${grant}` }, credentials: "omit" });
    if (!response.ok) throw new Error(await response.text());
    for (const pair of Object.entries(await response.json())) {
      content.append(...["dt", "dd"].map((tag, n) => Object.assign(document.createElement(tag), { textContent: pair[n] })));
    }
    choices.disabled = false;
    choices.querySelector("input")?.focus();
  } catch (error) {
    trouble.hidden = false;
    trouble.lastElementChild.textContent = `(${error.message})`;
  }
})();
