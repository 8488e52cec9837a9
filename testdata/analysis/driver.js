// Appended to a report: uses the page as a person would, and puts what it saw into #seen as JSON.
{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent);
  const withText = (selector, text) => all(selector).find((node) => node.textContent.startsWith(text));
  const names = () => texts("#rows .name");
  const seen = { slowest_ms: 0, load_ms: performance.now() };
  const act = (action) => {
    const start = performance.now();
    action();
    document.body.getBoundingClientRect();
    seen.slowest_ms = Math.max(seen.slowest_ms, performance.now() - start);
    return names();
  };
  const enter = (selector, event, value) => act(() => {
    all(selector)[0].value = value;
    all(selector)[0].dispatchEvent(new Event(event));
  });

  seen.first = names();
  seen.shown = texts("#shown")[0];
  seen.tiles = texts(".tile b");
  seen.groups = texts(".group .name");
  seen.thresholds = texts("#curve text.hot, #curve text.cold");
  seen.verdicts = texts(".verdict b");
  seen.findings = texts(".finding .name");
  seen.frames = texts("#flame div");
  seen.last = act(() => {
    all("#scroller")[0].scrollTop = 1e9;
    all("#scroller")[0].dispatchEvent(new Event("scroll"));
  });
  seen.by_name = act(() => withText("#columns button", "Function").click());
  seen.by_name_reversed = act(() => withText("#columns button", "Function").click());
  seen.searched = enter("#search", "input", "NEEDLE");
  seen.marked = texts("#flame .match");
  enter("#search", "input", "");
  seen.unreached = enter("#heat", "change", "3");
  enter("#heat", "change", "");
  seen.in_group = act(() => all(".group")[0].click());
  if (seen.frames.length > 0) {
    act(() => withText("#flame div", "zoom").click());
    seen.zoomed = all("#flame div").map((node) => [node.textContent, node.style.width]);
    act(() => all("#unzoom")[0].click());
    seen.unzoomed = texts("#flame div");
  }
  seen.foreign_elements = all("img, i, script").length - 3;
  seen.requests = performance.getEntriesByType("resource").length;
  const result = document.createElement("pre");
  result.id = "seen";
  result.textContent = JSON.stringify(seen).replace(/[<>&]/g, (it) => `\\u00${it.charCodeAt(0).toString(16)}`);
  document.body.append(result);
}
