
// The interactive embedding: a canvas, since a hundred thousand SVG elements would stall a browser.

const INK = "#1f2933";
const FONT = 'Arial, "Liberation Sans", sans-serif';
const LEVELS = 65535;
const EDGE = 26;  // Pixels kept for an axis's title.
const MOST_OUTLINES = 20_000;  // With more cells in view, dots are too small to have a shape.
const WHOLE = { x: [-0.03 * LEVELS, 1.03 * LEVELS], y: [-0.03 * LEVELS, 1.03 * LEVELS] };

function html(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function outline(shape, x, y, radius) {
  const corner = ([u, v]) => `${(x + u * radius).toFixed(1)} ${(y - v * radius).toFixed(1)}`;
  return `M${shape.map(corner).join("L")}Z`;
}

function formatNumber(value) {
  const digits = Number.isInteger(value) ? {} : { maximumSignificantDigits: 3 };
  return Number.isNaN(value) ? "no value" : value.toLocaleString("en", digits);
}

/** Either kind of column as looks, each cell's place among them, and words for a cell's value. */
function readColumn(column, { ramp, blank }) {
  if (column.groups) {
    const levels = new Uint16Array(decodeBase64(column.levels).buffer);
    const looks = column.groups.map((group) => ({ ...group, cells: 0 }));
    for (const level of levels) looks[level].cells++;
    return { title: column.title, looks, levels, describe: (cell) => looks[levels[cell]].name };
  }
  const values = new Float64Array(decodeBase64(column.values).buffer);
  const sorted = values.filter(Number.isFinite).sort();
  // The ends of the scale ignore the extreme percent, which would take most of its colours.
  const skipped = Math.floor(sorted.length / 100);
  const low = sorted[skipped], high = sorted[sorted.length - 1 - skipped];
  const scale = column.logarithmic ? Math.log1p : (value) => value;
  const span = scale(high) - scale(low) || 1;
  const levels = Uint16Array.from(values, (value) => {
    const place = Math.min(1, Math.max(0, (scale(value) - scale(low)) / span));
    return Number.isNaN(value) ? 0 : 1 + Math.round(place * (ramp.length - 1));
  });
  const looks = [blank, ...ramp.map((colour) => ({ colour, shape: blank.shape }))];
  const describe = (cell) => formatNumber(values[cell]);
  return { title: column.title, looks, levels, describe, range: [low, high] };
}

function colourBar({ looks, range }, x, y) {
  const step = 3, top = (level) => y + (looks.length - 1 - level) * step;
  const bands = looks.slice(1).map(({ colour }, index) =>
    svg("rect", { x, y: top(index + 1), width: 14, height: step + 0.5, fill: colour }));
  const label = (value, at) => svg("text", { x: x + 21, y: at, fill: INK }, formatNumber(value ?? NaN));
  return svg("g", {}, ...bands, label(range[1], y + 10), label(range[0], top(0)));
}

class Explorer {
  constructor(root, data) {
    this.part = (selector) => root.querySelector(selector);
    this.canvas = this.part("canvas");
    this.names = data.names;
    this.components = data.components.map((own) => new Uint16Array(decodeBase64(own).buffer));
    this.columns = data.columns.map((column) => readColumn(column, data));
    this.blank = data.blank;
    this.window = WHOLE;
    this.picked = new Set();
    this.found = null;
    // A fixed shuffle, so that no batch hides another by having been ingested later.
    const count = this.names.length;
    this.order = Uint32Array.from(this.names.keys());
    for (let i = count - 1, state = 1; i > 0; i--) {
      state = (state * 48271) % 2147483647;
      const j = state % (i + 1);
      [this.order[i], this.order[j]] = [this.order[j], this.order[i]];
    }
    this.x = new Float32Array(count);
    this.y = new Float32Array(count);
    this.addControls();
    this.addPointer();
    this.showKey();
    this.draw();
    new ResizeObserver(() => this.canvas.clientWidth !== this.width && this.draw()).observe(this.canvas);
  }

  control(name) { return this.part(`[name=${name}]`); }
  get column() { return this.columns[this.control("colour").selectedIndex]; }

  addControls() {
    const numbers = this.components.map((_, index) => `component ${index + 1}`);
    const menus = { colour: this.columns.map(({ title }) => title), across: numbers, up: numbers };
    for (const [name, entries] of Object.entries(menus)) {
      this.control(name).append(...entries.map((entry) => html("option", entry)));
      this.control(name).addEventListener("change", () => {
        if (name === "colour") this.picked.clear();
        else this.window = WHOLE;
        this.showKey();
        this.draw();
      });
    }
    this.control("up").selectedIndex = Math.min(1, numbers.length - 1);
    this.control("find").addEventListener("input", () => this.find());
    this.control("reset").addEventListener("click", () => {
      this.window = WHOLE;
      this.picked.clear();
      this.control("find").value = "";
      this.showKey();
      this.find();
    });
  }

  addPointer() {
    const box = this.part(".selection");
    let start = null;
    this.canvas.addEventListener("pointerdown", (event) => {
      start = [event.offsetX, event.offsetY];
      this.canvas.setPointerCapture(event.pointerId);
      this.showCell(this.nearest(...start));
    });
    this.canvas.addEventListener("pointermove", ({ offsetX: x, offsetY: y }) => {
      this.showCell(start ? -1 : this.nearest(x, y));
      if (!start) return;
      const [left, top] = [Math.min(x, start[0]), Math.min(y, start[1])];
      const sides = { left, top, width: Math.abs(x - start[0]), height: Math.abs(y - start[1]) };
      for (const [side, pixels] of Object.entries(sides)) box.style[side] = `${pixels}px`;
      box.hidden = false;
    });
    const release = (event) => {
      const dragged = start && Math.min(box.offsetWidth, box.offsetHeight) > 8;
      if (dragged && event.type === "pointerup") this.zoom(start, [event.offsetX, event.offsetY]);
      start = null;
      box.hidden = true;
    };
    this.canvas.addEventListener("pointerup", release);
    this.canvas.addEventListener("pointercancel", release);
    this.canvas.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.showCell(-1));
    this.canvas.addEventListener("dblclick", () => { this.window = WHOLE; this.draw(); });
  }

  zoom(from, to) {
    const between = ([low, high], shares) =>
      shares.map((share) => low + share * (high - low)).sort((a, b) => a - b);
    this.window = {
      x: between(this.window.x, [from, to].map(([x]) => (x - EDGE) / (this.width - EDGE))),
      y: between(this.window.y, [from, to].map(([, y]) => 1 - y / (this.height - EDGE))),
    };
    this.draw();
  }

  find() {
    const wanted = this.control("find").value.trim().toLowerCase();
    const cells = wanted ? [...this.names.keys()].filter((cell) => this.names[cell].toLowerCase().includes(wanted)) : [];
    this.found = wanted ? new Set(cells) : null;
    this.part("output").textContent = wanted ? `${formatNumber(cells.length)} found` : "";
    if (cells.length === 1) this.window = WHOLE;
    this.draw();
    if (cells.length === 1) this.showCell(cells[0]);
  }

  /** The groups that have cells, those of no group last. */
  entries() {
    const { looks } = this.column;
    return [...looks.keys(), 0].slice(1).filter((level) => looks[level].cells);
  }

  showKey() {
    const key = this.part(".key"), { looks, range } = this.column;
    key.classList.toggle("crowded", !range && this.entries().length > 22);
    if (range) return key.replaceChildren(svg("svg", { width: 200, height: 210 }, colourBar(this.column, 6, 8)));
    const buttons = this.entries().map((level) => {
      const { name, colour, shape, cells } = looks[level];
      const button = Object.assign(html("button"), { type: "button", title: name, value: level });
      const dot = svg("svg", { width: 16, height: 16 }, svg("path", { d: outline(shape, 8, 8, 5), fill: colour }));
      button.append(dot, html("span", name), html("small", formatNumber(cells)));
      button.addEventListener("click", () => {
        if (!this.picked.delete(level)) this.picked.add(level);
        for (const other of buttons) other.ariaPressed = this.picked.size ? this.picked.has(+other.value) : null;
        this.draw();
      });
      return button;
    });
    key.replaceChildren(...buttons);
  }

  /** Place the cells, and list those in view as layers of dots from the bottom up. */
  layOut() {
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const [across, up] = ["across", "up"].map((name) => this.components[this.control(name).selectedIndex]);
    const { x: [left, right], y: [bottom, top] } = this.window, { looks, levels } = this.column;
    const dimmed = [], ungrouped = [], lit = [];
    for (const cell of this.order) {
      this.x[cell] = EDGE + ((across[cell] - left) / (right - left)) * (this.width - EDGE);
      this.y[cell] = ((top - up[cell]) / (top - bottom)) * (this.height - EDGE);
      if (across[cell] < left || across[cell] > right || up[cell] < bottom || up[cell] > top) continue;
      const chosen = (!this.picked.size || this.picked.has(levels[cell])) && (!this.found || this.found.has(cell));
      (!chosen ? dimmed : levels[cell] ? lit : ungrouped).push(cell);
    }
    const radius = (cells) => Math.min(4.5, Math.max(0.9, 19 / cells ** 0.25));
    const faded = { ...this.blank, colour: "#e9ecef" }, own = (cell) => looks[levels[cell]];
    this.shown = ungrouped.concat(lit);
    this.layers = [
      { cells: dimmed, radius: radius(dimmed.length + this.shown.length), look: () => faded },
      { cells: this.shown, radius: radius(this.shown.length + dimmed.length / 10), look: own },
    ];
  }

  draw() {
    this.layOut();
    const context = this.canvas.getContext("2d"), { width, height, x, y } = this;
    const density = Math.max(devicePixelRatio, 1);
    Object.assign(this.canvas, { width: width * density, height: height * density });
    context.scale(density, density);
    context.globalAlpha = 0.85;
    for (const { cells, radius, look } of this.layers) {
      for (const cell of cells) {
        const { colour, shape } = look(cell);
        context.fillStyle = colour;
        if (cells.length > MOST_OUTLINES) {
          context.fillRect(x[cell] - radius, y[cell] - radius, 2 * radius, 2 * radius);
          continue;
        }
        context.beginPath();
        for (const [u, v] of shape) context.lineTo(x[cell] + u * radius, y[cell] - v * radius);
        context.fill();
      }
    }
    Object.assign(context, { globalAlpha: 1, fillStyle: INK, strokeStyle: "#9aa5b1", font: `13px ${FONT}`, textAlign: "center" });
    context.stroke(new Path2D(this.axes()));
    context.fillText(this.control("across").value, (width + EDGE) / 2, height - 7);
    context.rotate(-Math.PI / 2);
    context.fillText(this.control("up").value, (EDGE - height) / 2, 15);
    this.control("reset").hidden = this.window === WHOLE && !this.picked.size && !this.found;
    this.showCell(-1);
  }

  axes() { return `M${EDGE - 0.5} 0V${this.height - EDGE + 0.5}H${this.width}`; }

  nearest(x, y) {
    let best = -1, least = 12 ** 2;
    for (const cell of this.shown) {
      const distance = (this.x[cell] - x) ** 2 + (this.y[cell] - y) ** 2;
      if (distance <= least) [best, least] = [cell, distance];
    }
    return best;
  }

  showCell(cell) {
    const tip = this.part(".tip"), ring = this.part(".ring");
    tip.hidden = ring.hidden = cell < 0;
    if (cell < 0) return;
    const columns = new Set([this.column, ...this.columns.slice(0, 6)]);
    const lines = [...columns].map(({ title, describe }) => `${title}: ${describe(cell)}`);
    tip.replaceChildren(...[this.names[cell], ...lines].map((line) => html("div", line)));
    const [x, y] = [this.x[cell], this.y[cell]];
    const beside = (at, size, room) => `${Math.max(0, at + 12 + size > room ? at - 12 - size : at + 12)}px`;
    Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
    Object.assign(tip.style, { left: beside(x, tip.offsetWidth, this.width), top: beside(y, tip.offsetHeight, this.height) });
  }

  /** The present view with its key, as a file. */
  toSvg() {
    const { width, height, x, y, column } = this;
    const text = (words, attributes) => svg("text", { fill: INK, ...attributes }, words);
    const dots = this.layers.flatMap(({ cells, radius, look }) => cells.map((cell) => {
      const { colour: fill, shape } = look(cell);
      if (shape.length < this.blank.shape.length) return svg("path", { d: outline(shape, x[cell], y[cell], radius), fill });
      return svg("circle", { cx: x[cell].toFixed(1), cy: y[cell].toFixed(1), r: radius.toFixed(1), fill });
    }));
    const field = svg("g", { "fill-opacity": 0.85 });
    for (const dot of dots) field.append(dot);
    const entries = column.range ? [] : this.entries(), rows = Math.floor((height - 40) / 18);
    const step = 40 + 7.5 * Math.max(12, column.title.length, ...entries.map((level) => column.looks[level].name.length));
    const key = entries.flatMap((level, place) => {
      const { name, colour, shape } = column.looks[level];
      const [left, top] = [width + 24 + Math.floor(place / rows) * step, 38 + (place % rows) * 18];
      return [svg("path", { d: outline(shape, left, top, 5), fill: colour }), text(name, { x: left + 12, y: top + 4.5 })];
    });
    const whole = Math.ceil(width + 16 + step * Math.max(1, Math.ceil(entries.length / rows)));
    const centred = { "text-anchor": "middle" };
    return new XMLSerializer().serializeToString(svg(
      "svg", { width: whole, height, viewBox: `0 0 ${whole} ${height}`, "font-family": FONT, "font-size": 13 },
      svg("rect", { width: whole, height, fill: "white" }),
      field,
      svg("path", { d: this.axes(), fill: "none", stroke: "#9aa5b1" }),
      text(this.control("across").value, { x: (width + EDGE) / 2, y: height - 7, ...centred }),
      text(this.control("up").value, { x: (EDGE - height) / 2, y: 15, transform: "rotate(-90)", ...centred }),
      text(column.title, { x: width + 18, y: 18, "font-weight": "bold" }),
      ...(column.range ? [colourBar(column, width + 18, 32)] : key),
    ));
  }
}

async function startExplorer(root) {
  const packed = new Blob([decodeBase64(root.querySelector("script").textContent)]);
  const data = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const figure = root.closest("figure");
  root.hidden = false;
  const explorer = new Explorer(root, data);
  figure.querySelector("img").hidden = true;
  liveFigures.set(figure, () => explorer.toSvg());
}

document.querySelectorAll(".explorer").forEach(startExplorer);
