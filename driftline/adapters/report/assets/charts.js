// Chart.js settings for each kind of chart. Text on a canvas cannot be markup.

const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const whole = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 }).format;
const amount = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function timeOf(axis, row) {
  const seconds = axis.times[Math.floor(row / axis.span)];
  const date = new Date(seconds * 1000);
  // Small numbers are a count of seconds, not a date.
  if (seconds == null || Math.abs(seconds) < 1e7 || Number.isNaN(date.getTime())) return "";
  return date.toISOString().slice(0, 16).replace("T", " ");
}

function bucketName(axis, bucket) {
  const first = bucket * axis.span;
  const last = Math.min(first + axis.span, axis.rows) - 1;
  const time = timeOf(axis, first);
  return `Rows ${whole(first)} to ${whole(last)}${time && `, around ${time}`}`;
}

function points(axis, values) {
  const middle = (bucket) => (bucket * axis.span + Math.min((bucket + 1) * axis.span, axis.rows)) / 2;
  return values.map((y, bucket) => ({ x: middle(bucket), y }));
}

function applyTheme() {
  Object.assign(Chart.defaults, { color: themed("muted"), animation: false, maintainAspectRatio: false });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.plugins.legend.display = false;
  Chart.defaults.interaction.mode = "index";
  Chart.defaults.interaction.intersect = false;
}

function valueAxis(format) {
  return {
    beginAtZero: true,
    border: { display: false },
    grid: { color: themed("line"), drawTicks: false },
    ticks: { callback: (value) => format(value), maxTicksLimit: 6, padding: 8 },
  };
}

function overRows(axis, datasets, format) {
  const ticks = { callback: (row) => compact(row), maxTicksLimit: 9, maxRotation: 0, includeBounds: false };
  const x = { type: "linear", min: 0, max: axis.rows, grid: { display: false }, border: { color: themed("line") }, ticks };
  const callbacks = {
    title: ([item]) => bucketName(axis, item.dataIndex),
    label: (item) => ` ${item.dataset.label}: ${item.parsed.y == null ? "-" : format(item.parsed.y)}`,
  };
  return {
    type: "line",
    data: { datasets },
    options: {
      elements: { point: { radius: axis.times.length < 4 ? 3 : 0 }, line: { cubicInterpolationMode: "monotone" } },
      scales: { x, y: valueAxis(format) },
      plugins: { tooltip: { callbacks } },
    },
  };
}

function curveStyles(curves) {
  const seen = { model: 0, rival: 0, baseline: 0 };
  return curves.map(({ role }) => {
    const nth = seen[role]++;
    if (role === "baseline") return { tone: role, width: 1, dash: nth ? [1.5, 3] : [5, 3], key: nth ? "dotted" : "dashed" };
    return { tone: role === "model" ? role : `rival-${nth}`, width: role === "model" ? 2.5 : 1.6, dash: [], key: "" };
  });
}

function marks(page) {
  return {
    id: "marks",
    beforeDatasetsDraw({ ctx, scales, chartArea: { top, bottom } }) {
      const at = (row) => scales.x.getPixelForValue(row);
      ctx.save();
      ctx.fillStyle = themed("drift");
      ctx.globalAlpha = page.drifts.length > 20 ? 0.3 : 0.85;
      for (const row of page.drifts) ctx.fillRect(at(row) - 0.75, top, 1.5, bottom - top);
      ctx.globalAlpha = 1;
      ctx.fillStyle = themed("swap");
      for (const row of page.swaps) ctx.fillRect(at(row) - 1, bottom - 7, 2, 7);
      ctx.fillStyle = themed("ink");
      for (const row of Object.keys(page.known_changes)) {
        ctx.fill(new Path2D(`M${at(Number(row))} ${top - 5} l5 5 l-5 5 l-5 -5 z`));
      }
      ctx.restore();
    },
  };
}

function errorChart(page) {
  const styles = curveStyles(page.curves);
  const datasets = page.curves.map((curve, at) => ({
    label: shortened(curve.name, 48),
    data: points(page.axis, curve.values),
    borderColor: themed(styles[at].tone),
    backgroundColor: themed(styles[at].tone),
    borderWidth: styles[at].width,
    borderDash: styles[at].dash,
  }));
  const chart = overRows(page.axis, datasets, page.is_rate ? percent : amount);
  // With room to spare, its rows line up with those of the drift map below.
  chart.options.scales.y.afterFit = (scale) => {
    if (innerWidth > 600) scale.width = parseFloat(themed("gutter"));
  };
  chart.options.scales.x.afterFit = (scale) => (scale.paddingRight = 0);
  chart.options.scales.x.ticks.align = "inner";
  return { ...chart, plugins: [marks(page)] };
}

function coverageChart(page) {
  const data = points(page.axis, page.labels.coverage);
  const area = { fill: true, borderWidth: 2, borderColor: themed("swap"), backgroundColor: `${themed("swap")}22` };
  const chart = overRows(page.axis, [{ label: "Labelled", data, ...area }], percent);
  chart.options.scales.y.suggestedMax = 1;
  return chart;
}

function barChart(labels, series) {
  const datasets = series.map(([label, data, tone]) => (
    { label, data, backgroundColor: themed(tone), borderRadius: 2, maxBarThickness: 48, barPercentage: 0.95 }
  ));
  const ticks = { maxRotation: 0, autoSkipPadding: 8, font: { size: 11 }, callback: (at) => shortened(labels[at], 14) };
  return {
    type: "bar",
    data: { labels, datasets },
    options: {
      scales: { x: { grid: { display: false }, border: { color: themed("line") }, ticks }, y: valueAxis(percent) },
      plugins: { tooltip: { callbacks: { label: (item) => ` ${item.dataset.label}: ${percent(item.parsed.y)}` } } },
    },
  };
}
