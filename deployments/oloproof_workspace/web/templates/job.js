// Swaps in the job's latest counts until it ends.
(async () => {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, 1000));
    const response = await fetch(location.href).catch(() => null);
    if (!response?.ok) continue;
    const latest = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("job");
    if (!latest || latest.dataset.state === "ENDED") return location.reload();
    document.getElementById("job").replaceWith(latest);
  }
})();
