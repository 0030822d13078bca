// The page's cells and their columns, and the table that looks them up.

const PAGE_ROWS = 15;
const NO_VALUE = "no value";

async function unpack(script) {
  const packed = new Blob([decodeBase64(script.textContent)]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const WHOLE_NUMBERS = new Intl.NumberFormat("en");
const OTHER_NUMBERS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

function formatNumber(value) {
  if (Number.isNaN(value)) return NO_VALUE;
  return (Number.isInteger(value) ? WHOLE_NUMBERS : OTHER_NUMBERS).format(value);
}

/** Digits sort as numbers, so that cluster 10 follows cluster 9. */
const byName = new Intl.Collator("en", { numeric: true }).compare;

/**
 * Any kind of column as one object: `describe` gives a cell's value in words, and `value` as the
 * number or text that is sorted and saved. Groups also have `looks`, and each cell's `levels`.
 */
function readColumn(column) {
  if (column.values) {
    const values = new Float64Array(decodeBase64(column.values).buffer);
    const value = (cell) => (Number.isNaN(values[cell]) ? "" : values[cell]);
    return { ...column, values, value, describe: (cell) => formatNumber(values[cell]) };
  }
  if (column.texts) {
    return { ...column, value: (cell) => column.texts[cell], describe: (cell) => column.texts[cell] || NO_VALUE };
  }
  const levels = new Uint16Array(decodeBase64(column.levels).buffer);
  const looks = column.groups, describe = (cell) => looks[levels[cell]].name;
  const value = (cell) => (!levels[cell] && looks[0].name === NO_VALUE ? "" : describe(cell));
  return { title: column.title, looks, levels, describe, value };
}

class Cells {
  constructor(data) {
    Object.assign(this, data, { columns: data.columns.map(readColumn) });
  }

  /** The cells with exactly this name, if any, and otherwise those whose names contain it. */
  named(wanted) {
    const exact = this.names.indexOf(wanted), folded = wanted.toLowerCase();
    if (exact >= 0) return { exact: true, found: [exact] };
    this.folded ??= this.names.map((name) => name.toLowerCase());
    const found = [...this.names.keys()].filter((cell) => this.folded[cell].includes(folded));
    const same = found.filter((cell) => this.folded[cell] === folded);
    return same.length ? { exact: true, found: same } : { exact: false, found };
  }

  /** Cells by name, then those with a value that is the text or, failing that, contains it. */
  search(wanted) {
    const { exact, found } = this.named(wanted), folded = wanted.toLowerCase();
    if (exact) return found;
    const having = (matches) => {
      const tests = this.columns.filter(({ values }) => !values).map(({ looks, levels, texts }) => {
        const fits = (texts ?? looks.map(({ name }) => name)).map((text) => matches(text.toLowerCase()));
        return (cell) => fits[texts ? cell : levels[cell]];
      });
      return [...this.names.keys()].filter((cell) => tests.some((test) => test(cell)));
    };
    // Names often hold a type, and a reader who types a whole value means the value.
    const equal = having((text) => text === folded);
    return equal.length ? equal : [...new Set([...found, ...having((text) => text.includes(folded))])];
  }
}

/** A field of a saved table, which a spreadsheet shows as text and does not run as a formula. */
function tsvField(value) {
  if (typeof value === "number") return value;
  const formula = /^'*\s*[=+\-@]/.test(value) && !/^[+-]\d*\.?\d+([eE][+-]?\d+)?$/.test(value);
  const text = formula ? `'${value}` : value;
  return text.includes('"') ? `"${text.replaceAll('"', '""')}"` : text;
}

class CellTable {
  constructor(root, cells) {
    this.part = (selector) => root.querySelector(selector);
    this.cells = cells;
    this.columns = [{ title: "cell", value: (cell) => cells.names[cell] }, ...cells.columns];
    this.headings = this.columns.map((column) => {
      const button = Object.assign(html("button", column.title), { type: "button" });
      button.addEventListener("click", () => {
        this.direction = this.sorted === column ? -this.direction : 1;
        this.sorted = column;
        this.select();
      });
      const heading = Object.assign(html("th"), { scope: "col", className: column.values ? "number" : "" });
      heading.append(button);
      return heading;
    });
    this.part("thead").insertRow().append(...this.headings);
    this.part("[name=search]").addEventListener("input", () => this.select());
    this.part("[name=previous]").addEventListener("click", () => this.show(this.first - PAGE_ROWS));
    this.part("[name=next]").addEventListener("click", () => this.show(this.first + PAGE_ROWS));
    this.part("[name=save]").addEventListener("click", () => this.save());
    this.part(".controls").hidden = false;
    this.select();
  }

  select() {
    const { cells, sorted, direction } = this;
    this.wanted = this.part("[name=search]").value.trim();
    this.rows = this.wanted ? cells.search(this.wanted) : [...cells.names.keys()];
    if (sorted) {
      const keys = cells.names.map((_, cell) => sorted.value(cell));
      const compare = sorted.values ? (a, b) => a - b : byName;
      // Cells without a value come last, whichever the direction.
      const order = (a, b) => (a === b ? 0 : (a === "") - (b === "") || direction * compare(a, b));
      this.rows.sort((a, b) => order(keys[a], keys[b]));
    }
    this.columns.forEach((column, index) => {
      this.headings[index].ariaSort = column !== sorted ? null : direction > 0 ? "ascending" : "descending";
    });
    this.show(0);
  }

  show(first) {
    this.first = first;
    const shown = this.rows.slice(first, first + PAGE_ROWS), body = this.part("tbody");
    body.replaceChildren();
    for (const cell of shown) {
      body.insertRow().append(...this.columns.map(({ value, values }) => {
        const text = values && value(cell) !== "" ? formatNumber(value(cell)) : value(cell);
        return Object.assign(html("td", text), { className: values ? "number" : "" });
      }));
    }
    const [from, to, all] = [first + 1, first + shown.length, this.rows.length].map(formatNumber);
    const matching = this.wanted ? ` that match “${this.wanted}”` : "";
    this.part("output").textContent = shown.length ? `Cells ${from} to ${to} of ${all}${matching}.` : `No cell matches “${this.wanted}”.`;
    this.part("[name=previous]").disabled = first === 0;
    this.part("[name=next]").disabled = first + PAGE_ROWS >= this.rows.length;
  }

  /** Every row that matches the search, in the order shown. */
  save() {
    const line = (field) => `${this.columns.map((column) => tsvField(field(column))).join("\t")}\n`;
    const lines = this.rows.map((cell) => line(({ value }) => value(cell)));
    download(new Blob([line(({ title }) => title), ...lines], { type: "text/tab-separated-values" }), "cells.tsv");
  }
}

const cellData = document.querySelector("#cell-data");
const pageCells = cellData && unpack(cellData).then((data) => new Cells(data));
document.querySelectorAll(".cell-table").forEach(async (root) => new CellTable(root, await pageCells));
