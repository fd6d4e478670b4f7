// Builds the page from its JSON. Every string goes in as a text node, never as markup.

const REFRESH_MS = 3000;
const OPEN_INCIDENTS = 6;
const plots = new Map(); // canvas: a function that gives its chart's settings

function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  node.append(...children.flat().filter(Boolean));
  return node;
}

function plot(size, description, settings) {
  const canvas = Object.assign(el("canvas"), { role: "img", ariaLabel: description });
  plots.set(canvas, settings);
  return el(`.plot.${size}`, canvas);
}

function key(shape, tone, text) {
  const node = el(`span.key.${shape}`, text);
  node.style.setProperty("--tone", `var(--${tone})`);
  return node;
}

function folded(id, count, content) {
  return Object.assign(el("details", el("summary", `${count} more`), content), { id, ontoggle: drawCharts });
}

const card = (title, aside, ...body) => el("section.card", el(".heading", el("h2", title), aside), ...body);

function header(page) {
  const badge = el(`span.badge.${page.is_live ? "good" : ""}`, page.kind);
  const masthead = el(".masthead", el("span.brand", "driftline"), badge, el("span.muted", page.title));
  return el("header", masthead, el("h1", page.headline), el("p.muted", page.detail));
}

function tiles(page) {
  const tile = ({ label, value, note }) => el(".card", el(".small", label), el(".value", value), el(".small", note));
  return el(".tiles", page.tiles.map(tile));
}

function errors(page) {
  if (!page.curves.some((curve) => curve.values.some((value) => value != null))) return null;
  const styles = curveStyles(page.curves);
  const changes = Object.entries(page.known_changes);
  const legend = el(
    ".legend",
    page.curves.map((curve, at) => key(styles[at].key, styles[at].tone, curve.name)),
    page.drifts.length && key("upright", "drift", "Drift"),
    page.swaps.length && key("upright", "swap", "New model"),
  );
  const title = `${page.is_rate ? "Error rate" : "Mean absolute error"} by row`;
  const stories = changes.map(([row, story]) => key("diamond", "ink", `Row ${whole(row)}: ${story}`));
  return card(title, legend, plot("tall", title, () => errorChart(page)), changes.length && el(".legend", stories));
}

function strip(axis, { name, changes, summaries }, reading) {
  const edge = (bucket) => `${Math.min((100 * bucket * axis.span) / axis.rows, 100)}%`;
  const stops = changes.map((change, at) => (
    `color-mix(in oklab, var(--drift) ${Math.round(100 * change)}%, var(--calm)) ${edge(at)} ${edge(at + 1)}`
  ));
  const bar = el(".strip");
  bar.style.background = `linear-gradient(90deg, ${stops})`;
  bar.onpointermove = bar.onpointerdown = ({ offsetX }) => {
    const row = Math.min(Math.max(offsetX / bar.clientWidth, 0) * axis.rows, axis.rows - 1);
    const bucket = Math.floor(row / axis.span);
    reading.textContent = `${name}: ${summaries[bucket]}. ${bucketName(axis, bucket)}.`;
  };
  return [Object.assign(el(".name", name), { title: name }), bar];
}

function placed(node, row, { rows }) {
  node.style.left = `${(100 * row) / rows}%`;
  return node;
}

function rowTicks(axis) {
  const { rows } = axis;
  const power = 10 ** Math.floor(Math.log10(Math.max(rows / 6, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => rows / size <= 6);
  const marked = Array.from({ length: Math.ceil((0.96 * rows) / step) }, (_, at) => at * step);
  return el(".ticks", marked.map((row) => placed(el("span", compact(row)), row, axis)));
}

function driftMap(page) {
  if (!page.strips.length) return null;
  const some = page.strips.length < page.features;
  const scope = some ? `The ${page.strips.length} most changed of ${whole(page.features)} features. ` : "";
  const reading = el("p.small.reading", `${scope}Point at a strip to read its values.`);
  const alarms = el(".alarms", page.drifts.map((row) => placed(el("i"), row, page.axis)));
  const top = page.drifts.length && [el(".small", "Drifts"), alarms];
  const map = el(".map", top, page.strips.flatMap((one) => strip(page.axis, one, reading)), rowTicks(page.axis));
  return card("What moved, and when", el(".legend", key("ramp", "drift", "Change from the first tenth of rows")), map, reading);
}

function shift({ feature, summary, bins, before, after }) {
  const series = [["Before", before, "baseline"], ["After", after, "drift"]];
  const legend = el(".legend", series.map(([name, , tone]) => key("block", tone, name)));
  const histogram = plot("short", `${feature} before and after`, () => barChart(bins, series));
  return el("", el("p.small", el("b", feature), `: ${summary}`), bins.length && [histogram, legend]);
}

function harm({ hurts, basis }) {
  if (basis === "estimate") return el(`span.badge.${hurts ? "bad" : ""}`, hurts ? "Likely to hurt" : "No harm estimated");
  return el(`span.badge.${hurts ? "bad" : "good"}`, hurts ? "Hurts the model" : "No harm seen");
}

function incident(page, drift) {
  const [first, ...others] = drift.shifts;
  const time = timeOf(page.axis, drift.since).slice(0, 10);
  const more = others.length && folded(`drift-${drift.row}`, others.length, others.map(shift));
  return el(
    "article.card",
    el(".heading", el("h3", `Drift at row ${whole(drift.row)}`), drift.harm && harm(drift.harm)),
    el("p.small", `Began at row ${whole(drift.since)}${time && `, around ${time}`}. Seen in the ${drift.source}.`),
    el("p", drift.summary || drift.features.join(", ")),
    first && shift(first),
    more,
    drift.examples.length && el("p.small", `Example rows: ${drift.examples.join(", ")}`),
  );
}

function incidents(page) {
  const shown = page.incidents.length;
  if (!shown) return [];
  const which = `The ${shown} ${page.is_live ? "latest" : "largest"} of ${whole(page.incident_count)}`;
  const heading = el(".heading.between", el("h2", "Incidents"), shown < page.incident_count && el("span.small", which));
  const cards = page.incidents.map((drift) => incident(page, drift));
  const rest = shown > OPEN_INCIDENTS && folded("incidents", shown - OPEN_INCIDENTS, el(".pair", cards.slice(OPEN_INCIDENTS)));
  return [heading, el(".pair", cards.slice(0, OPEN_INCIDENTS)), rest];
}

function table(content) {
  if (!content?.rows.length) return null;
  const isNumeric = (_, at) => at > 0 && content.rows.every((row) => /^[-+\d]/.test(row[at] || "-"));
  const numeric = content.columns.map(isNumeric);
  const line = (tag, cells) => el("tr", cells.map((cell, at) => el(`${tag}.${numeric[at] ? "number" : ""}`, cell)));
  const body = el("table", el("thead", line("th", content.columns)), el("tbody", content.rows.map((row) => line("td", row))));
  return card(content.title, null, Object.assign(el(".scroll", body), { id: content.title, tabIndex: 0 }));
}

function labels(page) {
  if (!page.labels) return null;
  const { delays } = page.labels;
  const histogram = () => barChart(Object.keys(delays), [["Labels", Object.values(delays), "swap"]]);
  return el(
    ".pair",
    card("Label delay", el("span.small", "Rows served before a label came"), plot("", "Label delay", histogram)),
    card("Label coverage", el("span.small", "Share of rows with a label"), plot("", "Label coverage", () => coverageChart(page))),
  );
}

function drawCharts() {
  for (const [canvas, settings] of plots) {
    if (!Chart.getChart(canvas) && !canvas.closest("details:not([open])")) new Chart(canvas, settings());
  }
}

function show(page) {
  const main = document.querySelector("main");
  const kept = [...main.querySelectorAll("[id]")].map(({ id, open, scrollTop }) => [id, { open, scrollTop }]);
  for (const canvas of plots.keys()) Chart.getChart(canvas)?.destroy();
  plots.clear();
  applyTheme();
  const parts = [
    header(page),
    page.notes.map((note) => el("p.note", note)),
    table(page.ranking),
    tiles(page),
    errors(page),
    driftMap(page),
    incidents(page),
    table(page.notices),
    el(".pair", page.tables.map(table)),
    labels(page),
  ];
  main.replaceChildren(...parts.flat().filter(Boolean));
  for (const [id, state] of kept) Object.assign(document.getElementById(id) ?? {}, state);
  drawCharts();
}

const dataOf = (source) => source.getElementById("data").textContent;
let data = dataOf(document);

async function refresh() {
  let isConnected = true;
  try {
    if (!document.hidden) {
      const reply = await fetch(location.origin + location.pathname + location.search, { cache: "no-store" });
      const fresh = dataOf(new DOMParser().parseFromString(await reply.text(), "text/html"));
      if (fresh !== data) show(JSON.parse((data = fresh)));
    }
  } catch {
    isConnected = false;
  }
  const state = isConnected ? ["badge good", "Live"] : ["badge bad", "Not connected"];
  Object.assign(document.querySelector(".masthead .badge"), { className: state[0], textContent: state[1] });
  setTimeout(refresh, REFRESH_MS);
}

show(JSON.parse(data));
matchMedia("(prefers-color-scheme: dark)").onchange = () => show(JSON.parse(data));
if (JSON.parse(data).is_live) setTimeout(refresh, REFRESH_MS);
