// Every page is whole without this. It adds local times, keys, copying, and live updates, for
// which it fetches a page again and changes what differs. It makes no markup of its own.

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const succeeds = (promise) => promise?.then(() => true, () => false);

// The least time between two updates of a busy session, and between two tries of a lost server.
const UPDATE_MS = 250;
const RETRY_MS = 2000;
// The server answers a wait within 25 seconds, so one that is silent for longer is lost.
const SILENCE_MS = 30_000;
const LOST = "The inspector or its store does not answer, so this page may be out of date.";
const REPLACED = "This session was deleted, and another has its name. Reload to see that one.";

// Times

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const today = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function age(date) {
  const seconds = (Date.now() - date) / 1000;
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? [];
  return unit ? relative.format(-Math.floor(seconds / length), unit) : "just now";
}

function localize(root) {
  for (const time of $$("time", root)) {
    const date = new Date(time.dateTime);
    if (Number.isNaN(date.getTime())) continue;
    const clock = date.toDateString() === new Date().toDateString() ? today : dated;
    const text = time.matches(".age") ? age(date) : clock.format(date);
    time.title = dated.format(date);
    if (time.textContent !== text) time.textContent = text;
  }
}

// Fetching

async function fetchPage(address, signal) {
  const response = await fetch(address, { signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  localize(page);
  return { response, page };
}

// Nodes that stay keep whether they are open. One with an id stays wherever in the page it moves to.
function morph(node, fresh, byId) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  if (node.id === "live") return;
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  if (node.id !== "chart") morphChildren(node, fresh, byId);
}

function morphChildren(parent, fresh, byId = new Map()) {
  const unnamed = Map.groupBy([...parent.childNodes].filter((node) => !node.id), (node) => node.nodeName);
  const children = [...fresh.childNodes].map((child) => {
    let kept = child.id ? byId.get(child.id) : unnamed.get(child.nodeName)?.shift();
    byId.delete(child.id);
    if (kept?.nodeName !== child.nodeName) kept = child.cloneNode(false);
    morph(kept, child, byId);
    return kept;
  });
  const staying = new Set(children);
  for (const node of [...parent.childNodes]) if (!staying.has(node)) node.remove();
  children.forEach((child, at) => {
    if (parent.childNodes[at] !== child) parent.insertBefore(child, parent.childNodes[at] ?? null);
  });
}

function scrollerOf(list) {
  const scrolls = getComputedStyle(list).overflowY === "auto" && list.scrollHeight > list.clientHeight;
  return scrolls ? list : document.scrollingElement;
}

// The first row of a list that the reader sees, and where it stands.
function placeIn(list) {
  const edge = scrollerOf(list) === list ? list.getBoundingClientRect().top : 0;
  const row = $$("li[id]", list).find((each) => each.getBoundingClientRect().bottom > edge);
  const top = row?.getBoundingClientRect().top;
  return top < innerHeight ? { id: row.id, top } : undefined;
}

function returnTo(place) {
  const row = place && document.getElementById(place.id);
  if (row) scrollerOf(row.closest("#view, #timeline")).scrollTop += row.getBoundingClientRect().top - place.top;
  return row;
}

// A node that is moved loses the focus and its part in the selection, so both are put back.
function keepingPlace(change) {
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection();
  const focused = document.activeElement;
  const places = $$("#view, #timeline").map(placeIn);
  change();
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  const isThere = (node, offset) => node.isConnected && offset <= (node.length ?? node.childNodes.length);
  if (!isCollapsed && isThere(anchorNode, anchorOffset) && isThere(focusNode, focusOffset)) {
    getSelection().setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
  places.forEach(returnTo);
}

function setBusy(isBusy) {
  document.documentElement.classList.toggle("busy", isBusy);
}

// A session's page

let drawn;
let shown = location.href;
let showing;
let listening;
let isGoing = false;

async function drawChart() {
  const chart = $("#chart");
  const wanted = chart && chart.dataset.source + chart.dataset.version;
  if (!chart || drawn === wanted) return;
  drawn = wanted;
  const { response, page } = await fetchPage(chart.dataset.source).catch(() => ({}));
  if (drawn !== wanted) return;
  if (response?.ok) return morphChildren(chart, $("#chart", page));
  drawn = undefined;
  $(".loading a", chart)?.replaceChildren("The chart did not load. Open it to see why.");
}

function isAtEnd() {
  const { top } = $("#end").getBoundingClientRect();
  return top > 0 && top < innerHeight + 40;
}

function reveal(block) {
  const query = new URLSearchParams(location.search);
  const chosen = $("#timeline [aria-current]");
  if (chosen) chosen.scrollIntoView({ block });
  else if (query.has("from")) $("#timeline > *").scrollIntoView({ block: "nearest" });
  else $("#end").scrollIntoView({ block: "nearest" });
}

// Shows the page at an address. A later call overtakes an earlier one.
async function show(address) {
  showing?.abort();
  showing = new AbortController();
  const { response, page } = await fetchPage(address, within(showing));
  if (response.status >= 500) throw new Error(response.statusText);
  if (!response.ok) return location.reload();
  const [main, fresh] = [$("main"), $("main", page)];
  if (main.dataset.incarnation !== fresh.dataset.incarnation) return setLive("gone", "Deleted", REPLACED);
  [document.title, shown] = [page.title, String(address)];
  // A prompt changes at its end, so whoever has scrolled there stays there.
  const view = $("#view");
  const follows = view?.scrollTop > 0 && view.scrollTop + view.clientHeight >= view.scrollHeight - 2;
  keepingPlace(() => morph(main, fresh, new Map($$("[id]", main).map((node) => [node.id, node]))));
  if (follows && $(".prompt")) view.scrollTop = view.scrollHeight;
}

function within(controller) {
  return AbortSignal.any([controller.signal, AbortSignal.timeout(SILENCE_MS)]);
}

function revealMatch() {
  if (!$(".passage")) return;
  $("#view").scrollTop = 0;
  $(".passage mark")?.scrollIntoView({ block: "nearest" });
}

// Without an address it follows Back or Forward, to the place at which that page was left.
async function go(address, staysInPlace) {
  if (address) {
    history.replaceState({ shown, place: placeIn($("#timeline")) }, "");
    history.pushState(null, "", address);
  }
  isGoing = true;
  setBusy(true);
  try {
    await show(history.state?.shown ?? location.href);
    if (!staysInPlace && !returnTo(history.state?.place)) reveal("nearest");
    revealMatch();
    drawChart();
    listening?.abort();
  } catch (error) {
    if (error.name === "AbortError") return;
    // The page stays, and the loop that keeps it live says why and tries again.
    listening?.abort(error);
  }
  isGoing = false;
  setBusy(false);
}

function setLive(state, words, notice = "") {
  Object.assign($("#live"), { className: state, textContent: words });
  $("#notice").textContent = notice;
  document.body.classList.toggle("stale", state !== "on");
}

// The newest page moves on with the log, unless someone is reading it. Then it keeps its first event.
async function update() {
  const address = new URL(location.href);
  const timeline = $("#timeline");
  const isMarked = !getSelection().isCollapsed || $("#timeline [aria-current]");
  const follows = timeline && isAtEnd() && !isMarked;
  const isRead = timeline && (!follows || $("details[open]", timeline));
  if (isRead && !address.searchParams.has("from") && !address.searchParams.has("to")) {
    address.searchParams.set("from", timeline.dataset.first);
    address.searchParams.set("to", timeline.dataset.growsTo);
  }
  await show(address);
  if (follows) $("#end").scrollIntoView({ block: "nearest" });
  await drawChart();
}

// A hidden tab lets go of its connection, since a browser has only six for one server.
async function stayLive() {
  document.addEventListener("visibilitychange", () => listening?.abort());
  for (setLive("on", "Live"); !$("#live.gone"); await pause(UPDATE_MS)) {
    if (document.hidden) continue;
    try {
      listening = new AbortController();
      const { status } = await fetch($("main").dataset.changes, { signal: within(listening) });
      if (status >= 500) throw new Error(status);
      if (status !== 204 && !isGoing) await update();
    } catch (error) {
      if (error.name === "AbortError") continue;
      setLive("lost", "Reconnecting", LOST);
      do await pause(RETRY_MS);
      while (!(await succeeds(update())));
      if ($("#live.lost")) setLive("on", "Live");
    }
  }
}

// The mouse and the keys

async function copy(button) {
  const code = $("code", button.parentElement);
  getSelection().selectAllChildren(code);
  // A page without TLS has no clipboard, except on loopback.
  const copied = await succeeds(navigator.clipboard?.writeText(code.textContent));
  button.textContent = copied ? "Copied" : "Press Ctrl+C";
  await pause(RETRY_MS);
  button.textContent = "Copy";
}

function onClick(event) {
  const { target } = event;
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (target.matches("[data-copy]")) return copy(target);
  const isPlain = !target.closest("a, summary, button") && getSelection().isCollapsed;
  const point = isPlain && target.closest(".point");
  const link = point ? $(":scope > [data-stop]", point) : target.closest("a[href]:not([download])");
  if (!link) return;
  const address = new URL(link.getAttribute("href"), location.href);
  if (address.hash || address.origin !== location.origin) return;
  if (!$("#timeline") || $("#live.gone") || address.pathname !== location.pathname) return setBusy(true);
  event.preventDefault();
  // The keys go on from the event that was chosen last, however it was chosen.
  if (link.matches("[data-stop]")) link.focus({ preventScroll: true });
  else if (document.activeElement.matches("[data-stop]")) document.activeElement.blur();
  go(address, link.closest(".tabs"));
}

// In a list this moves the focus. In a timeline it also chooses the event.
function step(by) {
  const stops = $$("[data-stop]");
  const focused = stops.indexOf(document.activeElement);
  const at = focused >= 0 ? focused : stops.indexOf($("[aria-current] > [data-stop]"));
  const stop = at >= 0 ? stops[at + by] : stops.at($("#timeline") ? -1 : 0);
  stop?.focus();
  if (stop?.matches(".seq")) stop.click();
}

function onKey(event) {
  const { key, target } = event;
  if (target.matches("input")) return key === "Escape" && target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "j" || key === "k") return step(key === "j" ? 1 : -1);
  const control = $$("[data-key]").find((each) => each.dataset.key === key);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
}

document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
document.addEventListener("submit", () => setBusy(true));
addEventListener("pageshow", () => {
  setBusy(false);
  // After Back, a form may still hold the filters with which it was left.
  for (const form of $$("form.filters")) form.reset();
});
localize(document);
setInterval(() => localize(document), 30_000);

if ($("#timeline")) {
  addEventListener("popstate", () => go());
  history.scrollRestoration = "manual";
  // In a narrow window the whole page scrolls, and it opens at its title unless an event is chosen.
  if (matchMedia("(width > 860px)").matches || $("#timeline [aria-current]")) reveal("center");
  revealMatch();
  drawChart();
}
if ($("main[data-changes]")) stayLive();
