// The calculator's arithmetic, which is that of Scorecard.predict_proba and Scorecard.predict_interval.
const fields = [...document.querySelectorAll(".fields :is(input, select)")];
const byId = (id) => document.getElementById(id);
const total = (values) => values.reduce((sum, value) => sum + value, 0);

/* A field's place among its values, which lies between two knots for a number. The place after the last is a blank's. */
function read(field) {
  const text = field.value.trim().replace("−", "-");
  const knots = field.dataset.knots && JSON.parse(field.dataset.knots);
  const size = knots ? knots.length + 1 : field.options.length;
  if (!text) return { size, place: Number(field.dataset.blank ?? size - 1), blank: true };
  if (!knots) return { size, place: Number(text) };
  const value = Number(text.replace(",", "."));
  const { low, high } = field.dataset;
  if (!/^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(text) || !Number.isFinite(value)) {
    return { size, error: "This is not a number. Type only its digits, without a unit." };
  }
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(text) && Math.abs(value) * 1000 <= 2 * Math.max(-low, high)) {
    return { size, error: "This comma could mark thousands or decimals. Leave it out, or type a point." };
  }
  const next = knots.findIndex((knot) => knot > value);
  const place = next < 0 ? size - 2 : next && next - (knots[next] - value) / (knots[next] - knots[next - 1]);
  const warning = value < Number(low) || value > Number(high) ? `Outside the training range, ${low} to ${high}.` : "";
  return { size, place, warning };
}

/* The points of the intercept and of each field, as [term][class]. pointsOf(row, k) gives those of one row of the table. */
function parts(entries, pointsOf) {
  let start = 1;
  const ofFields = entries.map(({ size, place }) => {
    const [below, above, share] = [start + Math.floor(place), start + Math.ceil(place), place % 1];
    start += size;
    return model.labels.map((_, k) => (1 - share) * pointsOf(below, k) + share * pointsOf(above, k));
  });
  return [model.labels.map((_, k) => pointsOf(0, k)), ...ofFields];
}

function probabilities(terms) {
  const sums = model.labels.map((_, k) => total(terms.map((term) => term[k])));
  const odds = sums.map((sum) => Math.exp(sum - Math.max(...sums)));
  return odds.map((each) => each / total(odds));
}

function quantile(values, level) {
  const [sorted, place] = [Float64Array.from(values).sort(), level * (values.length - 1)];
  return sorted[Math.floor(place)] * (1 - (place % 1)) + sorted[Math.ceil(place)] * (place % 1);
}

function percent(share) {
  if (share < 0.001 || share > 0.999) return share < 0.001 ? "under 0.1%" : "over 99.9%";
  return (100 * share).toFixed(share < 0.03 || share > 0.97 ? 1 : 0) + "%";
}

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/* Write the probability of some classes together. Its full digits are kept in the cell's data attributes. */
function show(cell, classes, probability, draws) {
  const chance = (each) => total(classes.map((k) => each[k]));
  const value = (cell.dataset.probability = chance(probability));
  if (classes.length === model.labels.length) return cell.replaceChildren("100%");
  cell.replaceChildren(element("b", percent(value)));
  if (!draws.length) return;
  const lower = (cell.dataset.lower = Math.min(value, quantile(draws.map(chance), 0.05)));
  const upper = (cell.dataset.upper = Math.max(value, quantile(draws.map(chance), 0.95)));
  cell.append(" ", element("small", `(${percent(lower)} to ${percent(upper)})`));
}

/* How far each entry moves one class's probability, from what it would be at that column's usual value. */
function explain(entries, terms, probability) {
  const k = model.event ?? probability.indexOf(Math.max(...probability));
  const changes = fields.map((field, j) => ({
    name: field.labels[0].textContent + (entries[j].blank ? ", left blank," : ""),
    change: 100 * (probability[k] - probabilities(terms.filter((_, term) => term !== j + 1))[k]),
  }));
  const largest = changes.filter(({ change }) => Math.abs(change) >= 0.5).sort((a, b) => Math.abs(b.change) - Math.abs(a.change));
  byId("why").textContent = largest.length ? `What moved the chance of ${model.labels[k]}, against a usual value` : "";
  byId("reasons").replaceChildren(
    ...largest.slice(0, 6).map(({ name, change }) =>
      element("li", `${name} ${change > 0 ? "raised" : "lowered"} it by ${Math.abs(change).toFixed(0)} in 100`)),
  );
}

function update() {
  const entries = fields.map(read);
  fields.forEach((field, j) => {
    field.parentNode.querySelector("strong").textContent = entries[j].error || entries[j].warning || "";
    field.setAttribute("aria-invalid", Boolean(entries[j].error));
  });
  const blanks = entries.filter((entry) => entry.blank).length;
  const refusal = entries.some((entry) => entry.error) ? "Correct the marked field to see a result."
    : blanks === entries.length ? "Enter what you know. Any field may be left blank." : "";
  const caution = entries.some((entry) => entry.warning) ? "A value is outside the training range, so do not rely on this result."
    : blanks > model.blanks ? "With these fields blank, the result is only rough." : "";
  byId("message").textContent = refusal || caution;
  byId("message").className = !refusal && caution ? "notice" : "";
  byId("result").hidden = Boolean(refusal);
  if (refusal) return;

  const terms = parts(entries, (row, k) => model.points[row][k]);
  const probability = probabilities(terms);
  const draws = (model.draws?.[0][0] ?? []).map((_, s) => probabilities(parts(entries, (row, k) => model.draws[row][k][s])));
  for (const row of document.querySelectorAll("[data-class]")) {
    const k = Number(row.dataset.class);
    show(row.cells[1], [k], probability, draws);
    if (row.cells[2]) show(row.cells[2], model.order.slice(model.order.indexOf(k)), probability, draws);
  }
  if (model.cutoff) {
    const reaches = probability[model.event] >= model.cutoff;
    byId("decision").replaceChildren(
      `The risk ${reaches ? "reaches" : "is below"} the cutoff of ${+(100 * model.cutoff).toPrecision(6)}%, so the decision is `,
      element("b", model.labels[reaches ? model.event : 1 - model.event]), ".",
    );
  }
  explain(entries, terms, probability);
}

document.addEventListener("input", update);
update();
