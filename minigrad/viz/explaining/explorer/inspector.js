// The inspector: one tensor's values and gradients, and the story of one element.

const WINDOW = { rows: 6, columns: 4 }; // how much of a matrix is shown as numbers
const chosen = { tensor: null, row: 0, column: 0, asMap: false };

function matrix(place) {
  const stored = data.arrays[place];
  if (!stored.numbers) {
    const { buffer } = Uint8Array.from(atob(stored.bytes), (letter) => letter.charCodeAt(0));
    stored.numbers = stored.isDouble ? new Float64Array(buffer) : new Float32Array(buffer);
    stored.largest = stored.numbers.reduce(
      (most, x) => (isFinite(x) ? Math.max(most, Math.abs(x)) : most),
      0,
    );
    stored.at = (i, j) =>
      i < stored.rows && j < stored.columns ? stored.numbers[i * stored.columns + j] : undefined;
  }
  return stored;
}

function digits(x) {
  if (x === undefined) return "not in this page";
  const rounded = Number(x.toPrecision(4));
  const isTiny = rounded !== 0 && Math.abs(rounded) < 1e-4;
  return (isTiny ? rounded.toExponential() : String(rounded)).replaceAll("-", "−");
}

/** The full index of a row, since all axes but the last are stacked into rows. */
function rowIndex(row) {
  const index = [];
  for (const length of chosen.tensor.shape.slice(0, -1).reverse()) {
    index.unshift(row % length);
    row = Math.floor(row / length);
  }
  return index;
}

function pick(row, column) {
  const { rows, columns } = matrix(chosen.tensor.value);
  const within = (i, length) => Math.max(0, Math.min(length - 1, Math.floor(i) || 0));
  Object.assign(chosen, { row: within(row, rows), column: within(column, columns) });
  showNumbers();
}

function numberTable(array) {
  const around = (middle, count, length) => {
    const first = Math.max(0, Math.min(middle - Math.floor(count / 2), length - count));
    return Array.from({ length: Math.min(count, length) }, (_, i) => first + i);
  };
  const { shape } = chosen.tensor;
  const columns = around(chosen.column, WINDOW.columns * (array.rows > 1 ? 1 : 2), array.columns);
  const table = make("table");
  if (shape.length)
    table.append(make("tr", {}, make("th"), ...columns.map((j) => make("th", {}, j))));
  for (const i of around(chosen.row, WINDOW.rows, array.rows)) {
    const cells = columns.map((j) => {
      const className = shape.length && i === chosen.row && j === chosen.column ? "picked" : "";
      return make("td", { className, onclick: () => pick(i, j) }, digits(array.at(i, j)));
    });
    table.append(make("tr", {}, make("th", {}, rowIndex(i).join(", ")), ...cells));
  }
  return table;
}

function heatMap(array) {
  const { rows, columns, numbers, largest } = array;
  const canvas = make("canvas", { width: columns, height: rows });
  const style = getComputedStyle(document.documentElement);
  const [positive, negative, broken] = ["--positive", "--negative", "--ink"].map((name) =>
    style
      .getPropertyValue(name)
      .match(/\w\w/g)
      .map((pair) => parseInt(pair, 16)),
  );
  const image = new ImageData(columns, rows);
  numbers.forEach((x, i) => {
    image.data.set(isFinite(x) ? (x < 0 ? negative : positive) : broken, 4 * i);
    image.data[4 * i + 3] = isFinite(x) ? (255 * Math.abs(x)) / largest : 255;
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const [width, height] = [Math.min(165, 32 * columns), Math.min(165, 32 * rows)];
  canvas.style.cssText = `width: ${width}px; height: ${height}px`;
  canvas.onclick = (event) =>
    pick((event.offsetY / height) * rows, (event.offsetX / width) * columns);
  const marker = make("div", { className: "marker" });
  marker.style.cssText = `left: ${(100 * chosen.column) / columns}%; width: ${100 / columns}%;
    top: ${(100 * chosen.row) / rows}%; height: ${100 / rows}%`;
  const ends = [-largest, 0, largest].map((x) => make("span", {}, digits(x)));
  const scale = make("div", { className: "scale hint" }, ...ends);
  return make("div", {}, make("div", { className: "map" }, canvas, marker), scale);
}

/** A weight's gradient is its delta times its input, summed over the samples. */
function productTable({ factors, isAll }, gradient) {
  const { row, column } = chosen;
  const [a, b] = factors.map(({ array, flipped }, side) => {
    const stored = matrix(array);
    const k = side ? column : row;
    const length = !stored.isWhole ? 0 : flipped ? stored.columns : stored.rows;
    return Array.from({ length }, (_, n) => (flipped ? stored.at(k, n) : stored.at(n, k)));
  });
  if (!a.length || !b.length)
    return make("p", { className: "hint" }, "Its factors are too large for this page.");
  const heads = factors.map(({ name, flipped }, side) => {
    const index = [...(a.length > 1 ? ["n"] : []), side ? column : row];
    return make("th", {}, typeset(name), `[${(flipped ? index.reverse() : index).join(", ")}]`);
  });
  const line = (...cells) => make("tr", {}, ...cells.map((words) => make("td", {}, words)));
  const terms = a.map((x, n) => ({ n, product: x * b[n] }));
  terms.sort((s, t) => Math.abs(t.product) - Math.abs(s.product));
  const sum = (some) => some.reduce((total, term) => total + term.product, 0);
  const lines = terms
    .slice(0, 4)
    .map(({ n, product }) =>
      line(a.length > 1 ? `n = ${n}` : "", digits(a[n]), "×", digits(b[n]), "=", digits(product)),
    );
  if (terms.length > 4)
    lines.push(line(`${terms.length - 4} smaller`, "", "", "", "", digits(sum(terms.slice(4)))));
  if (!isAll && gradient !== undefined)
    lines.push(line("its other uses", "", "", "", "", digits(gradient - sum(terms))));
  if (lines.length > 1)
    lines.push(line("sum", "", "", "", "", digits(isAll ? sum(terms) : gradient)));
  return make("table", {}, make("tr", {}, make("th"), heads[0], make("th"), heads[1]), ...lines);
}

function showNumbers() {
  const { tensor, row, column, asMap } = chosen;
  if (!tensor) return;
  const value = matrix(tensor.value);
  const grad = tensor.grad === null ? null : matrix(tensor.grad);
  const block = (array, ...caption) => {
    const corner = array.isWhole ? "" : ` (the first ${array.rows} × ${array.columns})`;
    const body = !array.numbers.length ? "empty" : asMap ? heatMap(array) : numberTable(array);
    return make("div", {}, make("div", { className: "caption" }, ...caption, corner), body);
  };
  const finished = make(
    "a",
    { href: "#", onclick: () => (goTo(tensor.frame), false) },
    `step ${data.frames[tensor.frame]?.number ?? "…"}`,
  );
  byId("arrays").replaceChildren(
    block(value, "Value"),
    grad
      ? block(grad, "Final gradient, ", finished)
      : make("p", { className: "hint" }, "It gets no gradient."),
  );
  byId("as-numbers").setAttribute("aria-pressed", !asMap);
  byId("as-map").setAttribute("aria-pressed", asMap);
  [byId("row").value, byId("column").value] = [row, column];
  const gradient = grad?.at(row, column);
  const facts = [
    `Element [${[...rowIndex(row), column].join(", ")}] is ${digits(value.at(row, column))}.`,
  ];
  if (grad) facts.push(`Its gradient is ${digits(gradient)}${tensor.product ? ":" : "."}`);
  byId("story").replaceChildren(make("p", {}, facts.join(" ")));
  if (tensor.product) byId("story").append(productTable(tensor.product, gradient));
}

function inspect(tensor) {
  const { rows, columns } = matrix(tensor.value);
  const asMap = rows > WINDOW.rows || columns > 2 * WINDOW.columns;
  const telling = matrix(tensor.grad ?? tensor.value); // start at its largest element
  const place = Math.max(
    0,
    telling.numbers.findIndex((x) => Math.abs(x) === telling.largest),
  );
  const width = telling.columns || 1;
  Object.assign(chosen, { tensor, asMap, row: Math.floor(place / width), column: place % width });
  for (const node of svg.querySelectorAll(".node"))
    node.classList.toggle("chosen", node.id === tensor.box);

  const neighbours = data.tensors.filter(({ box }) => box === tensor.box);
  const options = neighbours.map((other) =>
    make("option", { selected: other === tensor }, other.name),
  );
  const onchange = (event) => inspect(neighbours[event.target.selectedIndex]);
  const view = (id, words, asMap) =>
    make("button", { id, onclick: () => (Object.assign(chosen, { asMap }), showNumbers()) }, words);
  const coordinate = (id, length) => {
    const oninput = (event) => event.target.value && pick(byId("row").value, byId("column").value);
    return make(
      "label",
      { className: "hint", hidden: length < 2 },
      `${id} `,
      make("input", { id, type: "number", oninput }),
    );
  };
  const shape = tensor.shape.length
    ? `shape (${tensor.shape.join(", ")}${tensor.shape.length > 1 ? "" : ","})`
    : "";
  byId("inspector").replaceChildren(
    make(
      "div",
      { className: "bar" },
      make("h2", {}, tensor.name),
      make(
        "span",
        { className: "hint" },
        typeset(tensor.definition),
        " ",
        [tensor.remark, shape].filter(Boolean).join(", "),
      ),
      make(
        "select",
        { hidden: neighbours.length < 2, ariaLabel: "Tensors in this box", onchange },
        ...options,
      ),
      view("as-numbers", "Numbers", false),
      view("as-map", "Heat map", true),
    ),
    make(
      "div",
      { className: "arrays" },
      make("div", { id: "arrays" }),
      make(
        "div",
        { id: "element", hidden: rows * columns < 2 && !tensor.product },
        coordinate("row", rows),
        " ",
        coordinate("column", columns),
        make("div", { id: "story" }),
      ),
    ),
  );
  showNumbers();
  byId("panels").scrollTop +=
    byId("inspector").getBoundingClientRect().top - byId("panels").getBoundingClientRect().top;
}

for (const node of svg.querySelectorAll(".node")) {
  const tensor = data.tensors.find(({ box }) => box === node.id);
  if (!tensor) continue;
  node.tabIndex = 0;
  node.onclick = () => dragged < 5 && inspect(tensor);
  node.onkeydown = (event) => event.key === "Enter" && inspect(tensor);
}
