// An interactive map of the cells: a canvas, since a hundred thousand SVG elements would stall a browser.

const INK = "#1f2933";
const FONT = 'Arial, "Liberation Sans", sans-serif';
const LEVELS = 65535;
const EDGE = 26;  // Pixels kept for an axis's title.
const MOST_OUTLINES = 20_000;  // With more cells in view, dots are too small to have a shape.
const MOST_COLOURS = 8;  // With more groups, the map also names each where its cells are.
const SHORT_NAME = 12;
const WHOLE = { x: [-0.03 * LEVELS, 1.03 * LEVELS], y: [-0.03 * LEVELS, 1.03 * LEVELS] };
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function svgText(words, attributes) {
  return svg("text", { fill: INK, ...attributes }, words);
}

function outline(shape, x, y, radius) {
  const corner = ([u, v]) => `${(x + u * radius).toFixed(1)} ${(y - v * radius).toFixed(1)}`;
  return `M${shape.map(corner).join("L")}Z`;
}

/** A column of numbers as colours: `looks` and `levels` as groups have, and its bar's ticks and notes. */
function colourScale({ values, logarithmic }, { ramp, blank }) {
  const sorted = values.filter(Number.isFinite).sort();
  // The extreme percent at each end would take most of the colours.
  const skipped = Math.floor(sorted.length / 100);
  const low = sorted[skipped] ?? NaN, high = sorted.at(-1 - skipped) ?? NaN;
  const [forward, back] = logarithmic ? [Math.log1p, Math.expm1] : [Number, Number];
  const span = forward(high) - forward(low);
  const share = (value) => Math.min(1, Math.max(0, (forward(value) - forward(low)) / (span || 1e-9)));
  const levels = Uint16Array.from(values, (value) => (Number.isNaN(value) ? 0 : 1 + Math.round(share(value) * (ramp.length - 1))));
  const [below, above] = [sorted[0] < low, sorted.at(-1) > high];
  const between = [0.75, 0.5, 0.25].map((at) => +back(forward(low) + at * span).toPrecision(2))
    .filter((value, index, all) => all.indexOf(value) === index && share(value) > 0.1 && share(value) < 0.9);
  const ticks = [
    ...(span ? [[1, `${above ? "≥ " : ""}${formatNumber(high)}`]] : []),
    ...between.map((value) => [share(value), formatNumber(value)]),
    [0, `${below ? "≤ " : ""}${formatNumber(low)}`],
  ];
  const notes = [
    logarithmic && "Logarithmic scale.",
    (below || above) && "Clipped to the middle 98%.",
    sorted.length < values.length && "Grey: no value.",
  ];
  const looks = [blank, ...ramp.map((colour) => ({ colour, shape: blank.shape }))];
  return { looks, levels, ticks, notes: notes.filter(Boolean) };
}

function colourBar({ looks, ticks, notes }, x, y) {
  const step = 3, tall = step * (looks.length - 1);
  const bands = looks.slice(1).map(({ colour }, index) =>
    svg("rect", { x, y: y + tall - (index + 1) * step, width: 14, height: step + 0.5, fill: colour }));
  const labels = ticks.map(([share, words]) => svgText(words, { x: x + 21, y: y + (1 - share) * tall + 4 }));
  const lines = notes.map((note, line) => svgText(note, { x, y: y + tall + 26 + 17 * line }));
  return svg("g", {}, ...bands, ...labels, ...lines);
}

class Explorer {
  constructor(root, cells, { axes, colour, rings }) {
    this.part = (selector) => root.querySelector(selector);
    Object.assign(this, { cells, rings, canvas: this.part("canvas"), window: WHOLE, picked: new Set(), found: null });
    this.axes = axes.map((axis) => ({ ...axis, levels: new Uint16Array(decodeBase64(axis.levels).buffer) }));
    this.columns = cells.columns.filter(({ texts }) => !texts);
    // A fixed shuffle, so that no batch hides another by having been ingested later.
    const count = cells.names.length;
    this.order = Uint32Array.from(cells.names.keys());
    for (let i = count - 1, state = 1; i > 0; i--) {
      state = (state * 48271) % 2147483647;
      const j = state % (i + 1);
      [this.order[i], this.order[j]] = [this.order[j], this.order[i]];
    }
    [this.x, this.y] = [new Float32Array(count), new Float32Array(count)];
    this.addControls(colour);
    this.addPointer();
    this.addKeys();
    this.showKey();
    this.draw();
    new ResizeObserver(() => this.canvas.clientWidth !== this.width && this.draw()).observe(this.canvas);
  }

  control(name) { return this.part(`[name=${name}]`); }
  axis(name) { return this.axes[this.control(name).selectedIndex]; }

  get column() {
    const column = this.columns[this.control("colour").selectedIndex];
    return column.looks ? column : Object.assign(column, colourScale(column, this.cells));
  }

  addControls(colour) {
    for (const [name, entries] of Object.entries({ colour: this.columns, across: this.axes, up: this.axes })) {
      this.control(name).append(...entries.map(({ title }) => html("option", title)));
      this.control(name).addEventListener("change", () => {
        if (name === "colour") this.picked.clear();
        else this.changeAxis(name);
        this.showKey();
        this.find();
      });
    }
    this.control("colour").selectedIndex = Math.max(0, this.columns.findIndex(({ title }) => title === colour));
    this.control("up").selectedIndex = Math.min(1, this.axes.length - 1);
    for (const name of ["across", "up"]) this.control(name).parentElement.hidden = this.axes.length < 3;
    this.control("find").addEventListener("input", () => this.find());
    this.control("in").addEventListener("click", () => this.zoom(1.6));
    this.control("out").addEventListener("click", () => this.zoom(1 / 1.6));
    this.control("reset").addEventListener("click", () => {
      this.window = WHOLE;
      this.picked.clear();
      this.control("find").value = "";
      this.showKey();
      this.find();
    });
  }

  /** Both axes come from one view, so choosing another view's changes the other axis too. */
  changeAxis(name) {
    const chosen = this.axis(name), other = name === "up" ? "across" : "up";
    const partner = this.axes.findIndex((axis) => axis.view === chosen.view && axis !== chosen);
    if (this.axis(other).view !== chosen.view && partner >= 0) this.control(other).selectedIndex = partner;
    this.window = WHOLE;
  }

  /** A mouse drags a box to zoom into. Two fingers pinch, and one moves a map that is zoomed. */
  addPointer() {
    const box = this.part(".selection"), pressed = new Map();
    const on = (type, listener) => this.canvas.addEventListener(type, (event) => listener(event, [event.offsetX, event.offsetY]));
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    on("pointerdown", (event, at) => {
      pressed.set(event.pointerId, at);
      this.canvas.setPointerCapture(event.pointerId);
      this.showCell(this.nearest(...at, event.pointerType === "touch" ? 24 : 12));
    });
    on("pointermove", (event, at) => {
      const before = pressed.get(event.pointerId);
      if (!before) return this.showCell(this.nearest(...at, 12));
      if (event.pointerType === "touch") {
        const other = [...pressed.values()].find((finger) => finger !== before);
        if (!other && (this.window === WHOLE || apart(at, before) < 4)) return;
        pressed.set(event.pointerId, at);
        return other ? this.zoom(apart(at, other) / (apart(before, other) || 1), other) : this.move(before[0] - at[0], before[1] - at[1]);
      }
      const [left, top] = [Math.min(at[0], before[0]), Math.min(at[1], before[1])];
      const sides = { left, top, width: Math.abs(at[0] - before[0]), height: Math.abs(at[1] - before[1]) };
      for (const [side, pixels] of Object.entries(sides)) box.style[side] = `${pixels}px`;
      box.hidden = false;
      this.showCell(-1);
    });
    const release = (event, at) => {
      const dragged = Math.min(box.offsetWidth, box.offsetHeight) > 8;
      if (dragged && event.type === "pointerup") this.showBetween(pressed.get(event.pointerId), at);
      pressed.delete(event.pointerId);
      box.hidden = true;
    };
    on("pointerup", release);
    on("pointercancel", release);
    on("pointerleave", (event) => event.pointerType === "mouse" && this.showCell(-1));
    on("dblclick", () => this.zoom(0));
    on("wheel", (event, at) => {
      if (!event.ctrlKey) return;  // Browsers send a pinch on a touchpad as the wheel with Ctrl.
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 100), at);
    });
  }

  addKeys() {
    this.canvas.addEventListener("keydown", (event) => {
      const factor = { "+": 1.6, "=": 1.6, "-": 1 / 1.6, 0: 0, Escape: 0 }[event.key], move = MOVES[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || (factor === undefined && !move)) return;
      event.preventDefault();
      if (move) this.move(move[0] * this.width / 6, move[1] * this.height / 6);
      else this.zoom(factor);
    });
  }

  /** Magnify around a point, by default the middle. A factor of 0 shows the whole map. */
  zoom(factor, [x, y] = [(this.width + EDGE) / 2, (this.height - EDGE) / 2]) {
    const towards = (at, edge) => at + (edge - at) / Math.max(factor, 1e-9);
    this.showBetween([towards(x, EDGE), towards(y, 0)], [towards(x, this.width), towards(y, this.height - EDGE)]);
  }

  move(x, y) {
    this.showBetween([EDGE + x, y], [this.width + x, this.height - EDGE + y]);
  }

  /** Show what lies between two corners, given in pixels, and never leave the map. */
  showBetween(...corners) {
    const between = (side, shares) => {
      const [low, high] = this.window[side], [least, most] = WHOLE[side];
      const span = Math.min(most - least, Math.max(50, Math.abs(shares[0] - shares[1]) * (high - low)));
      const start = Math.max(least, Math.min(most - span, low + Math.min(...shares) * (high - low)));
      return [start, start + span];
    };
    const x = between("x", corners.map(([x]) => (x - EDGE) / (this.width - EDGE)));
    const y = between("y", corners.map(([, y]) => 1 - y / (this.height - EDGE)));
    this.window = Math.min(x[1] - x[0], y[1] - y[0]) > 1.059 * LEVELS ? WHOLE : { x, y };
    this.draw();
  }

  find() {
    const wanted = this.control("find").value.trim(), { levels } = this.axis("across");
    const found = wanted ? this.cells.named(wanted).found : [], absent = found.filter((cell) => !levels[cell]);
    this.found = wanted ? new Set(found) : null;
    let message = `${formatNumber(found.length)} found`;
    if (absent.length && found.length > 1) message += `, ${formatNumber(absent.length)} of them not on this map`;
    else if (absent.length) message += `, not on this map: ${this.details(absent[0], Infinity).join(" · ")}`;
    this.part("output").textContent = wanted ? message : "";
    if (found.length === 1) this.window = WHOLE;
    this.draw();
    if (found.length === 1 && !absent.length) this.showCell(found[0]);
  }

  /** The key's groups: those with cells on this map, the cells of no group last. */
  entries() {
    const { looks, levels, ticks } = this.column, across = this.axis("across").levels;
    if (ticks) return [];
    const counts = looks.map(() => 0);
    levels.forEach((level, cell) => across[cell] && counts[level]++);
    const present = [...looks.keys(), 0].slice(1).filter((level) => counts[level]);
    const many = this.rings.length || present.filter(Boolean).length > MOST_COLOURS;
    const long = looks.slice(1).some(({ name }) => name.length > SHORT_NAME);
    return present.map((level) => {
      const { name } = looks[level], label = !many || !level ? "" : long ? `${level}` : name;
      return { ...looks[level], level, label, cells: counts[level], text: label && long ? `${label}. ${name}` : name };
    });
  }

  showKey() {
    const key = this.part(".key"), { column } = this, title = html("strong", column.title);
    this.listed = this.entries();
    key.classList.toggle("crowded", this.listed.some(({ text }) => text.length > 22));
    if (column.ticks) return key.replaceChildren(title, svg("svg", { width: 204, height: 276 }, colourBar(column, 6, 12)));
    const mark = (button) => (button.ariaPressed = this.picked.size ? this.picked.has(+button.value) : null);
    const buttons = this.listed.map(({ level, text, colour, shape, cells }) => {
      const button = Object.assign(html("button"), { type: "button", value: level });
      const dot = svg("svg", { width: 16, height: 16 }, svg("path", { d: outline(shape, 8, 8, 5), fill: colour }));
      button.append(dot, html("span", text), html("small", formatNumber(cells)));
      button.addEventListener("click", () => {
        if (!this.picked.delete(level)) this.picked.add(level);
        buttons.forEach(mark);
        this.draw();
      });
      return button;
    });
    buttons.forEach(mark);
    key.replaceChildren(title, ...buttons);
  }

  /** Work out each cell's pixel, and list those in view as layers of dots from the bottom up. */
  layOut() {
    this.width = this.canvas.clientWidth;
    this.height = Math.round(Math.max(360, Math.min(560, 0.9 * this.width)));
    const [across, up] = ["across", "up"].map((name) => this.axis(name));
    const { x: [left, right], y: [bottom, top] } = this.window, { looks, levels } = this.column;
    const [wide, tall] = [(this.width - EDGE) / (right - left), (this.height - EDGE) / (top - bottom)];
    const dimmed = [], ungrouped = [], lit = [];
    for (const cell of this.order) {
      const [u, v] = [across.levels[cell], up.levels[cell]];
      this.x[cell] = EDGE + (u - left) * wide;
      this.y[cell] = (top - v) * tall;
      if (!u || !v || u < left || u > right || v < bottom || v > top) continue;
      const chosen = (!this.picked.size || this.picked.has(levels[cell])) && (!this.found || this.found.has(cell));
      (!chosen ? dimmed : levels[cell] ? lit : ungrouped).push(cell);
    }
    const radius = (cells) => Math.min(4.5, Math.max(0.9, 19 / cells ** 0.25));
    const faded = { ...this.cells.blank, colour: "#e9ecef" };
    this.shown = ungrouped.concat(lit);
    this.layers = [
      { cells: dimmed, radius: radius(dimmed.length + this.shown.length), look: () => faded },
      { cells: this.shown, radius: radius(this.shown.length + dimmed.length / 10), look: (cell) => looks[levels[cell]] },
    ];
    this.ellipses = this.rings.map((ring, index) => {
      const [[u, rx], [v, ry]] = [across, up].map(({ rings }) => rings[index].map((share) => share * LEVELS));
      return { ...ring, cx: EDGE + (u - left) * wide, cy: (top - v) * tall, rx: rx * wide, ry: ry * tall };
    });
    this.labels = this.rings.length ? this.ellipses.map(({ name, cx, cy, ry }) => ({ label: name, x: cx, y: cy - ry - 8 })) : this.groupLabels(lit);
  }

  /** Each group's label, at the median of some of its cells in view. */
  groupLabels(cells) {
    const members = new Map(this.listed.filter(({ label }) => label).map(({ level }) => [level, []]));
    const { levels } = this.column;
    for (const cell of members.size ? cells.slice(0, 20_000) : []) members.get(levels[cell]).push(cell);
    const median = (values, group) => Float32Array.from(group, (cell) => values[cell]).sort()[group.length >> 1];
    return this.listed.filter(({ level }) => members.get(level)?.length)
      .map(({ level, label }) => ({ label, x: median(this.x, members.get(level)), y: median(this.y, members.get(level)) }));
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    this.layOut();
    const context = this.canvas.getContext("2d"), { width, height, x, y } = this;
    const density = Math.max(devicePixelRatio, this.shown.length > MOST_OUTLINES ? 1 : 2);  // Sharp in print too.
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
    for (const { cx, cy, rx, ry, colour } of this.ellipses) {
      Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 }).beginPath();
      context.ellipse(cx, cy, rx, ry, 0, 0, 2 * Math.PI);
      context.stroke();
    }
    Object.assign(context, { globalAlpha: 1, fillStyle: INK, strokeStyle: "white", lineWidth: 3, lineJoin: "round" });
    Object.assign(context, { font: `bold 13px ${FONT}`, textAlign: "center" });
    for (const { label, x, y } of this.labels) {
      context.strokeText(label, x, y + 4);
      context.fillText(label, x, y + 4);
    }
    context.clearRect(0, 0, EDGE - 4, height);
    context.clearRect(0, height - EDGE + 4, width, EDGE);
    Object.assign(context, { strokeStyle: "#9aa5b1", lineWidth: 1, font: `13px ${FONT}` }).stroke(new Path2D(this.frame()));
    context.fillText(this.axis("across").title, (width + EDGE) / 2, height - 7);
    context.rotate(-Math.PI / 2);
    context.fillText(this.axis("up").title, (EDGE - height) / 2, 15);
    this.canvas.classList.toggle("zoomed", this.window !== WHOLE);
    this.control("out").disabled = this.window === WHOLE;
    this.control("reset").hidden = this.window === WHOLE && !this.picked.size && !this.found;
    this.showCell(-1);
  }

  frame() { return `M${EDGE - 0.5} 0V${this.height - EDGE + 0.5}H${this.width}`; }

  nearest(x, y, reach) {
    let best = -1, least = reach ** 2;
    for (const cell of this.shown) {
      const distance = (this.x[cell] - x) ** 2 + (this.y[cell] - y) ** 2;
      if (distance <= least) [best, least] = [cell, distance];
    }
    return best;
  }

  /** A cell's name, its colour's value, and the first `most` of the other values that it has. */
  details(cell, most) {
    const others = this.cells.columns.filter(({ value }) => value(cell) !== "").slice(0, most);
    const lines = [...new Set([this.column, ...others])].map(({ title, describe }) => `${title}: ${describe(cell)}`);
    return [this.cells.names[cell], ...lines];
  }

  showCell(cell) {
    const tip = this.part(".tip"), ring = this.part(".ring");
    tip.hidden = ring.hidden = cell < 0;
    if (cell < 0) return;
    tip.replaceChildren(...this.details(cell, 7).map((line) => html("div", line)));
    const [x, y] = [this.x[cell], this.y[cell]];
    const beside = (at, size, room) => `${Math.max(0, at + 12 + size > room ? at - 12 - size : at + 12)}px`;
    Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
    Object.assign(tip.style, { left: beside(x, tip.offsetWidth, this.width), top: beside(y, tip.offsetHeight, this.height) });
  }

  /** The present view with its key, as a file. Groups that are not picked are left out of the key. */
  toSvg() {
    const { width, height, x, y, column } = this, centred = { "text-anchor": "middle" };
    const field = svg("g", { "fill-opacity": 0.85 });
    for (const { cells, radius, look } of this.layers) {
      for (const cell of cells) {
        const { colour: fill, shape } = look(cell), round = shape.length === this.cells.blank.shape.length;
        const circle = { cx: x[cell].toFixed(1), cy: y[cell].toFixed(1), r: radius.toFixed(1), fill };
        field.append(round ? svg("circle", circle) : svg("path", { d: outline(shape, x[cell], y[cell], radius), fill }));
      }
    }
    const rings = this.ellipses.map(({ cx, cy, rx, ry, colour }) => svg("ellipse", { cx, cy, rx, ry, fill: "none", stroke: colour, "stroke-width": 1.5 }));
    const labels = this.labels.flatMap(({ label, x, y }) => [{ stroke: "white", "stroke-width": 3, "stroke-linejoin": "round" }, {}]
      .map((halo) => svgText(label, { x, y: y + 4, "font-weight": "bold", ...centred, ...halo })));
    const entries = this.listed.filter(({ level }) => !this.picked.size || this.picked.has(level));
    const rows = Math.floor((height - 40) / 18);
    const step = 40 + 7.5 * Math.max(column.ticks ? 22 : 12, column.title.length, ...entries.map(({ text }) => text.length));
    const key = entries.flatMap(({ text, colour, shape }, index) => {
      const [left, top] = [width + 24 + Math.floor(index / rows) * step, 38 + (index % rows) * 18];
      return [svg("path", { d: outline(shape, left, top, 5), fill: colour }), svgText(text, { x: left + 12, y: top + 4.5 })];
    });
    const whole = Math.ceil(width + 16 + step * Math.max(1, Math.ceil(entries.length / rows)));
    return new XMLSerializer().serializeToString(svg(
      "svg", { width: whole, height, viewBox: `0 0 ${whole} ${height}`, "font-family": FONT, "font-size": 13 },
      svg("rect", { width: whole, height, fill: "white" }),
      svg("svg", { width, height: height - EDGE + 4 }, field, ...rings, ...labels),
      svg("path", { d: this.frame(), fill: "none", stroke: "#9aa5b1" }),
      svgText(this.axis("across").title, { x: (width + EDGE) / 2, y: height - 7, ...centred }),
      svgText(this.axis("up").title, { x: (EDGE - height) / 2, y: 15, transform: "rotate(-90)", ...centred }),
      svgText(column.title, { x: width + 18, y: 18, "font-weight": "bold" }),
      ...(column.ticks ? [colourBar(column, width + 18, 36)] : key),
    ));
  }
}

document.querySelectorAll(".explorer").forEach(async (root) => {
  const [cells, data] = await Promise.all([pageCells, unpack(root.querySelector("script"))]);
  const figure = root.closest("figure");
  root.hidden = false;
  const explorer = new Explorer(root, cells, data);
  figure.querySelector(".picture").hidden = true;
  liveFigures.set(figure, () => explorer.toSvg());
});
